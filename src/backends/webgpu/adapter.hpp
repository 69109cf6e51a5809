#pragma once

#include <vector>

#include "backends/webgpu/gpu.hpp"

namespace fusile::webgpu {

/// A GPU, or a driver in software, that can be opened.
struct Adapter {
    explicit Adapter(WGPUAdapter adapter);

    bool has(WGPUNativeFeature feature) const;

    Held<WGPUAdapter, wgpuAdapterRelease> handle;
    std::string description;
    WGPUAdapterType type = WGPUAdapterType_Unknown;
    std::uint32_t vendor = 0;
};

/// Discrete GPUs first, then integrated ones, then software. Throws DeviceError if there is none.
std::vector<Adapter> find_adapters();

}  // namespace fusile::webgpu
