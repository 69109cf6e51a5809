#include "compile/backend.hpp"

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/os/fork.hpp"
#include "base/os/library.hpp"
#include "base/types/error.hpp"
#include "base/types/text.hpp"

namespace fusile::compile {
namespace {

namespace fs = std::filesystem;

Backend* load(const std::string& name) {
    const std::vector<std::string> names = backend_names();
    if (std::ranges::find(names, name) == names.end()) {
        fail<DeviceError>("there is no back end '{}'; {} has: {}", name,
                          os::module_folder().string(), names.empty() ? "none" : join(names, ", "));
    }
    const std::string path = os::module_folder() / (name + ".so");
    Backend* (*create)() = os::Library({&path, 1}).function("fusile_create_backend");
    return create();
}

}  // namespace

DeviceListing Backend::find(std::string_view selector) {
    std::vector<std::string> selectors;
    for (DeviceListing& device : devices()) {
        if (selector.empty() || device.selector == selector) return device;
        if (!device.selector.empty()) selectors.push_back(':' + device.selector);
    }
    fail<DeviceError>("the back end has no device ':{}'; {}", selector,
                      selectors.empty() ? "use its bare name" : "it has " + join(selectors, ", "));
}

NativeHandles Backend::complete(std::string_view /*selector*/, const NativeHandles& /*handles*/) {
    throw DeviceError("the back end cannot adopt a context or a stream");
}

std::unique_ptr<runtime::Driver> Backend::adopt(std::string_view /*selector*/,
                                                const NativeHandles& /*handles*/) {
    internal_error("a back end that completes handles cannot adopt them");
}

Target Backend::target_named(std::string_view name) {
    if (!name.empty()) throw DeviceError("the back end names no architectures; use its bare name");
    return typical_target();
}

std::string Compiler::compile_object(std::span<const ir::Kernel> /*kernels*/) const {
    internal_error("a compiler that makes no object files was asked for one");
}

Backend& backend(const std::string& name) {
    static os::Mutex mutex;
    // Never destroyed, so that tensors in static storage can outlive any order of destructors.
    static auto& loaded = *new std::map<std::string, Backend*>;
    const std::lock_guard lock(mutex);
    if (!loaded.contains(name)) loaded.emplace(name, load(name));
    return *loaded.at(name);
}

std::vector<std::string> backend_names() {
    std::vector<std::string> names;
    std::error_code no_folder;
    for (const fs::directory_entry& entry :
         fs::directory_iterator(os::module_folder(), no_folder)) {
        if (entry.path().extension() == ".so") names.push_back(entry.path().stem());
    }
    // The CPU comes first, and the slow interpreter last.
    std::ranges::sort(names, {}, [](const std::string& name) {
        return std::tuple(name != "cpu", name == "check", name);
    });
    return names;
}

}  // namespace fusile::compile
