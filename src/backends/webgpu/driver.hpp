#pragma once

#include <memory>

#include "backends/webgpu/adapter.hpp"
#include "runtime/driver.hpp"

namespace fusile::webgpu {

/// Opens a device that enforces these limits and has just these features. Its kernels are WGSL,
/// which it compiles as it loads them.
std::unique_ptr<runtime::Driver> make_driver(const Adapter& adapter, const WGPULimits& limits,
                                             std::span<const WGPUFeatureName> features,
                                             Target target);

}  // namespace fusile::webgpu
