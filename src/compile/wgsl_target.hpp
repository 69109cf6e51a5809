// This is not in the WebGPU back end, because code for a browser is generated without wgpu.

#pragma once

#include "base/types/target.hpp"

namespace fusile::compile {

/// The defaults are the limits that every implementation has.
struct WgslLimits {
    int buffers = 8;
    std::int64_t buffer_bytes = 128 << 20;
    std::int64_t shared_bytes = 16 << 10;
    int group_size = 256;
    std::int64_t iterations = 65535;  // where some builds of lavapipe silently end the loops
};

Target wgsl_target(const WgslLimits& limits = {});

}  // namespace fusile::compile
