#pragma once

#include <memory>

#include "backends/opencl/api.hpp"
#include "runtime/driver.hpp"

namespace fusile::opencl {

/// One in-order queue on the device. Its kernels are OpenCL C, which it builds as it loads them.
std::unique_ptr<runtime::Driver> make_driver(cl_device_id device, Target target);

}  // namespace fusile::opencl
