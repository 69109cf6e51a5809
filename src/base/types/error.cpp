#include "base/types/error.hpp"

namespace fusile {

std::string to_string(CallSite site) {
    const std::string_view path = site.file;
    if (path.empty()) return "an unknown line";
    return fmt::format("{}:{}", path.substr(path.find_last_of('/') + 1), site.line);
}

void internal_error(std::string_view what, CallSite site) {
    fail<InternalError>("internal error at {}: {}. This is a fault in Fusile; please report it",
                        to_string(site), what);
}

}  // namespace fusile
