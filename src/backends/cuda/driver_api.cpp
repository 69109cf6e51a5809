#include "backends/cuda/driver_api.hpp"

#include <array>
#include <string>

#include "base/os/host.hpp"
#include "base/types/error.hpp"

namespace fusile::cuda {
namespace {

os::Library load_driver() {
    try {
        return os::Library(std::array<std::string, 1>{"libcuda.so.1"});
    } catch (const DeviceError& reason) {
        fail<DeviceError>("NVIDIA's driver is not installed ({})", reason.what());
    }
}

}  // namespace

DriverApi::DriverApi() : library(load_driver()) {
    const os::ExitGuard guard = cuda::library().enter();
    check(init(0), "start");
    os::close_before_exit_handlers(os::Teardown::by_handler);
}

void DriverApi::check(Result result, std::string_view doing) const {
    if (result == success) return;
    const char* text = nullptr;
    error_string(result, &text);
    fail<DeviceError>("CUDA could not {}: {} (error {})", doing, text != nullptr ? text : "unknown",
                      result);
}

const os::GpuLibrary& library() {
    static const os::GpuLibrary started("CUDA", os::Teardown::by_handler);
    return started;
}

std::vector<std::string> toolkit_library(const std::string& name,
                                         std::initializer_list<int> versions) {
    std::vector<std::string> names;
    for (const int version : versions) names.push_back(name + ".so." + std::to_string(version));
    names.push_back(os::environment("CUDA_HOME").value_or("/usr/local/cuda") + "/lib64/" + name +
                    ".so");
    return names;
}

const DriverApi& driver_api() {
    static const DriverApi& api = *new DriverApi;
    return api;
}

}  // namespace fusile::cuda
