// Errors and queries of OpenCL's C API.
#pragma once

#include <string>

#include "base/os/gpu_library.hpp"
#include "runtime/opencl/driver.hpp"

namespace fusile::opencl {

const os::GpuLibrary& library();

/// These throw MemoryError or DeviceError for anything but success.
void check(Result result);
inline void check(cl_int code, const char* action) { check(result_of(code, action)); }

/// The text that one of the `clGet...Info` functions gives for these leading arguments.
template <class Get, class... Subject>
std::string query_text(Get get, Subject... subject) {
    std::size_t size = 0;
    check(get(subject..., 0, nullptr, &size), "describe itself");
    std::string text(size, '\0');
    check(get(subject..., size, text.data(), nullptr), "describe itself");
    return text.substr(0, text.find('\0'));
}

template <class T>
T query(cl_device_id device, cl_device_info what) {
    T value{};
    check(clGetDeviceInfo(device, what, sizeof value, &value, nullptr), "describe a device");
    return value;
}

/// How many invocations a group of this kernel may have, in the driver's own view.
int largest_group_of(cl_kernel kernel, cl_device_id device);

}  // namespace fusile::opencl
