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
    static const int generation = os::fork_generation();
    if (generation != os::fork_generation()) {
        throw DeviceError(
            "CUDA cannot be used after a fork. Use the CPU in the child, or fork before "
            "CUDA is first used");
    }
    return api;
}

}  // namespace fusile::cuda
