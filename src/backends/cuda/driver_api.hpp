// NVIDIA's driver as the whole process shares it, and its errors as exceptions.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "base/os/gpu_library.hpp"
#include "runtime/cuda/api.hpp"

namespace fusile::cuda {

/// The driver and the toolkit's libraries, which are called only inside its guard.
const os::GpuLibrary& library();

/// Loads and starts the driver at the first call. Throws DeviceError if there is none, or no GPU.
const Api& driver_api();

/// These throw DeviceError for anything but success.
void check(Result result);
inline void check(Code code, const char* action) { check(result_of(code, action)); }

/// The names to try for a library of the toolkit.
std::vector<std::string> toolkit_library(const char* stem, std::initializer_list<int> versions);

}  // namespace fusile::cuda
