#pragma once

#include <memory>
#include <optional>

#include <fusile/device.hpp>

#include "runtime/driver.hpp"

namespace fusile::cuda {

/// Fills in a null context. Throws DeviceError if the handles are of another device.
NativeHandles with_context(int device, const NativeHandles& handles);

/// Runs kernels on the program's stream, or else on one of its own in the device's primary context.
std::unique_ptr<runtime::Driver> make_driver(int device, Target target,
                                             const std::optional<NativeHandles>& handles);

}  // namespace fusile::cuda
