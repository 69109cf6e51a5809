#include "base/os/library.hpp"

#include <dlfcn.h>

#include <vector>

#include "base/os/exit.hpp"
#include "base/types/error.hpp"
#include "base/types/text.hpp"

namespace fusile::os {
namespace {

// This is resolved at load time, since the loader's path may be relative to the working directory.
const std::filesystem::path* const own_modules =
    new std::filesystem::path(library_path(&own_modules).parent_path() / "fusile");

}  // namespace

const std::filesystem::path& module_folder() { return *own_modules; }

Library::Library(std::span<const std::string> candidates) {
    const ExitGuard guard(Teardown::early, "a library that is not yet loaded");
    std::vector<std::string> reasons;
    for (const std::string& candidate : candidates) {
        handle_ = ::dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL);
        name_ = candidate;
        if (handle_ != nullptr) return;
        reasons.emplace_back(::dlerror());
    }
    throw DeviceError(join(reasons, "; "));
}

void* Library::find(const char* name) const { return dlsym(handle_, name); }

Library::Function Library::function(const char* name) const {
    void* address = find(name);
    if (address == nullptr) fail<DeviceError>("{} has no function {}; it is too old", name_, name);
    return {address};
}

std::filesystem::path library_path(const void* address) {
    Dl_info info{};
    expect(::dladdr(address, &info) != 0, "an address lies in no loaded library");
    return std::filesystem::absolute(info.dli_fname);
}

std::string library_fingerprint(const void* address) {
    const std::filesystem::path path = library_path(address);
    std::error_code unreadable;
    return fmt::format("{} {} {}", path.filename().string(), file_size(path, unreadable),
                       last_write_time(path, unreadable).time_since_epoch().count());
}

}  // namespace fusile::os
