#include "backends/cuda/driver_api.hpp"

#include <array>
#include <memory>

#include "base/os/library.hpp"
#include "base/types/error.hpp"

namespace fusile::cuda {
namespace {

[[noreturn]] void report(const Api& api, Result failure) {
    const char* text = nullptr;
    api.error_string(failure.code, &text);
    fail<DeviceError>("CUDA could not {}: {} (error {})", failure.action,
                      text != nullptr ? text : "unknown", failure.code);
}

// This load is inside the guards, and gives the loader's reasons. The Api then finds it loaded.
void require_driver() {
    try {
        const os::Library driver(std::array<std::string, 1>{Api::library_name});
    } catch (const DeviceError& reason) {
        fail<DeviceError>("NVIDIA's driver is not installed ({})", reason.what());
    }
}

std::unique_ptr<Api> start_driver() {
    require_driver();
    auto api = std::make_unique<Api>();
    if (const char* missing = api->library.missing())
        fail<DeviceError>("{} has no function {}; it is too old", Api::library_name, missing);
    const os::ExitGuard guard = library().enter();
    if (const Result started = api->start(); !started) report(*api, started);
    os::close_before_exit_handlers(os::Teardown::by_handler);
    return api;
}

}  // namespace

const os::GpuLibrary& library() {
    static const os::GpuLibrary started("CUDA", os::Teardown::by_handler);
    return started;
}

const Api& driver_api() {
    static const Api& api = *start_driver().release();
    return api;
}

void check(Result result) {
    if (!result) report(driver_api(), result);
}

std::vector<std::string> toolkit_library(const char* stem, std::initializer_list<int> versions) {
    std::vector<std::string> names;
    for_each_toolkit_name(stem, versions, [&](const char* name) { names.emplace_back(name); });
    return names;
}

}  // namespace fusile::cuda
