#pragma once

#include <memory>

#include "runtime/driver.hpp"

namespace fusile::cuda {

/// Runs kernels on a stream of its own, in the device's primary context.
std::unique_ptr<runtime::Driver> make_driver(int device, Target target);

}  // namespace fusile::cuda
