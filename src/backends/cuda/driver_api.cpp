#include "backends/cuda/driver_api.hpp"

#include <array>
#include <string>

#include "core/error.hpp"
#include "core/fork.hpp"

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

DriverApi::DriverApi() : library(load_driver()) { check(init(0), "start"); }

void DriverApi::check(Result result, std::string_view doing) const {
    if (result == success) return;
    const char* text = nullptr;
    error_string(result, &text);
    fail<DeviceError>("CUDA could not {}: {} (error {})", doing, text != nullptr ? text : "unknown",
                      result);
}

const DriverApi& driver_api() {
    static const DriverApi api;
    static const os::Unforkable library("CUDA");
    library.require_usable();
    return api;
}

}  // namespace fusile::cuda
