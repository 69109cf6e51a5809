// "webgpu:N" uses all that an adapter has. "webgpu:portable" is the first adapter, held to what
// every browser guarantees.

#include "compile/backend.hpp"

#include <algorithm>
#include <cstring>

#include "backends/webgpu/driver.hpp"
#include "base/types/error.hpp"
#include "compile/source_compiler.hpp"
#include "compile/wgsl_target.hpp"

namespace fusile::webgpu {
namespace {

constexpr std::string_view portable = "portable";
constexpr std::uint32_t nvidia = 0x10de;

// The specification's defaults, for the limits that kernels meet. The rest are left undefined.
WGPULimits portable_limits() {
    constexpr compile::WgslLimits least;
    WGPULimits limits;
    std::memset(&limits, 0xff, sizeof limits);
    limits.nextInChain = nullptr;
    limits.maxStorageBuffersPerShaderStage = least.buffers;
    limits.maxStorageBufferBindingSize = least.buffer_bytes;
    limits.maxBufferSize = 256 << 20;
    limits.minUniformBufferOffsetAlignment = 256;
    limits.maxComputeWorkgroupStorageSize = least.shared_bytes;
    limits.maxComputeInvocationsPerWorkgroup = limits.maxComputeWorkgroupSizeX = least.group_size;
    limits.maxComputeWorkgroupsPerDimension = 65535;
    return limits;
}

Target target_within(const WGPULimits& limits, const Adapter& adapter) {
    const std::uint64_t buffer_bytes =
        std::min(limits.maxStorageBufferBindingSize, limits.maxBufferSize);
    compile::WgslLimits own{
        .buffers = static_cast<int>(std::min(limits.maxStorageBuffersPerShaderStage, 1024U)),
        .buffer_bytes = static_cast<std::int64_t>(buffer_bytes),
        .shared_bytes = limits.maxComputeWorkgroupStorageSize,
        .group_size = static_cast<int>(
            std::min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX))};
    if (adapter.type != WGPUAdapterType_CPU) own.iterations = Target().max_iterations;
    Target target = compile::wgsl_target(own);
    target.max_pages = target.max_buffers - 2;  // which leaves room for an operand and a result
    return target;
}

std::vector<WGPUFeatureName> enable_native_features(const Adapter& adapter, Features& features) {
    std::vector<WGPUFeatureName> enabled;
    const auto enable = [&](WGPUNativeFeature feature) {
        if (adapter.has(feature)) enabled.push_back(static_cast<WGPUFeatureName>(feature));
        return adapter.has(feature);
    };
    features.int64 = enable(WGPUNativeFeature_ShaderInt64);
    features.float64 =
        features.int64 && enable(WGPUNativeFeature_ShaderF64);  // its tests are on the bits
    // wgpu does not give a subgroup's size, and on other vendors' GPUs it can differ between
    // kernels.
    features.subgroup_ops = adapter.vendor == nvidia && enable(WGPUNativeFeature_Subgroup);
    return enabled;
}

class WebGpuBackend final : public compile::Backend {
public:
    std::vector<compile::DeviceListing> devices() override {
        const os::ExitGuard guard = library().enter();
        std::vector<compile::DeviceListing> listings;
        for (const Adapter& adapter : adapters())
            listings.push_back({std::to_string(listings.size()), adapter.description});
        listings.push_back({std::string(portable),
                            listings.front().description + ", held to what every browser has"});
        return listings;
    }

    std::unique_ptr<runtime::Driver> open(std::string_view selector) override {
        const os::ExitGuard guard = library().enter();
        const bool is_portable = selector == portable;
        const Adapter& adapter = adapters().at(is_portable ? 0 : std::stoi(std::string(selector)));
        WGPULimits limits = portable_limits();
        if (!is_portable) wgpuAdapterGetLimits(adapter.handle.get(), &limits);

        Target target = target_within(limits, adapter);
        if (!is_portable) target.architecture += " with wgpu's features";
        const auto features = is_portable ? std::vector<WGPUFeatureName>()
                                          : enable_native_features(adapter, target.features);
        auto driver = make_driver(adapter, limits, features, std::move(target));
        os::skip_exit_handlers_in_children();  // some drivers start those only for a device
        return driver;
    }

    std::unique_ptr<compile::Compiler> compiler(const Target& /*target*/) override {
        return std::make_unique<compile::SourceCompiler>(source::wgsl_dialect());
    }

    Target typical_target() override { return compile::wgsl_target(); }

private:
    const std::vector<Adapter>& adapters() {
        const std::lock_guard lock(mutex_);
        if (adapters_.empty()) {
            adapters_ = find_adapters();
            os::skip_exit_handlers_in_children();  // Mesa's join the threads of its shader cache
        }
        return adapters_;
    }

    os::Mutex mutex_;
    std::vector<Adapter> adapters_;
};

}  // namespace
}  // namespace fusile::webgpu

fusile::compile::Backend* fusile_create_backend() { return new fusile::webgpu::WebGpuBackend; }
