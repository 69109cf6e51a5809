#include "base/types/error.hpp"

#include "base/types/origin.hpp"

namespace fusile {
namespace {

bool is_in_library(std::string_view file) {
    constexpr std::string_view own = __FILE__;
    return file.starts_with(own.substr(0, own.rfind("base/types/")));
}

}  // namespace

std::string to_string(CallSite site) {
    const std::string_view path = site.file;
    if (path.empty()) return "an unknown line";
    return fmt::format("{}:{}", path.substr(path.find_last_of('/') + 1), site.line);
}

std::string with_callers_line(std::string message) {
    const CallSite site = current_origin != nullptr ? current_origin->site : CallSite();
    if (site.line == 0 || is_in_library(site.file)) return message;
    const std::string line = to_string(site);
    if (message.find(line) != std::string::npos) return message;
    return fmt::format("{} (at {})", message, line);
}

void internal_error(std::string_view what, CallSite site) {
    fail<InternalError>("internal error at {}: {}. This is a fault in Fusile; please report it",
                        to_string(site), what);
}

}  // namespace fusile
