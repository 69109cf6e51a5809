// "webgpu:N" uses all that an adapter has. "webgpu:portable" is the first adapter, held to what
// every browser guarantees.

#include "compile/backend.hpp"

#include <algorithm>
#include <cstring>

#include "backends/webgpu/driver.hpp"
#include "backends/webgpu/queue.hpp"
#include "compile/source_compiler.hpp"
#include "core/error.hpp"

namespace fusile::webgpu {
namespace {

constexpr std::string_view portable = "portable";
constexpr std::uint32_t nvidia = 0x10de;
// Some builds of lavapipe silently end an invocation's loops here.
constexpr std::int64_t lavapipe_iterations = 65535;

// The specification's defaults, for the limits that kernels meet. The rest are left undefined.
WGPULimits portable_limits() {
    WGPULimits limits;
    std::memset(&limits, 0xff, sizeof limits);
    limits.nextInChain = nullptr;
    limits.maxStorageBuffersPerShaderStage = 8;
    limits.maxStorageBufferBindingSize = 128 << 20;
    limits.maxBufferSize = 256 << 20;
    limits.minUniformBufferOffsetAlignment = 256;
    limits.maxComputeWorkgroupStorageSize = 16 << 10;
    limits.maxComputeInvocationsPerWorkgroup = limits.maxComputeWorkgroupSizeX = 256;
    limits.maxComputeWorkgroupsPerDimension = 65535;
    return limits;
}

Target target_within(const WGPULimits& limits, std::string architecture) {
    const std::uint64_t buffer_bytes =
        std::min(limits.maxStorageBufferBindingSize, limits.maxBufferSize);
    const auto group_size = static_cast<int>(
        std::min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX));
    return fit_groups_to_shared_memory(
        {.architecture = std::move(architecture),
         .processor = Processor::gpu,
         .compute_units = 64,  // WebGPU does not say; too many groups cost less than too few
         .subgroup_size = 32,
         .max_group_size = group_size,
         .access_bytes = 16,
         .max_buffers = static_cast<int>(std::min(limits.maxStorageBuffersPerShaderStage, 32U)),
         .max_arguments = max_launch_bytes / sizeof(std::uint64_t) - 1,
         .max_groups = std::numeric_limits<std::int32_t>::max(),
         .max_buffer_bytes = static_cast<std::int64_t>(buffer_bytes / 16 * 16),
         .shared_bytes = limits.maxComputeWorkgroupStorageSize,
         .cache_bytes = 4 << 20,
         .max_user_group_size = group_size,
         .max_user_shared_bytes = limits.maxComputeWorkgroupStorageSize,
         .features = {.narrow_integers = false,
                      .int64 = false,
                      .float64 = false,
                      .ieee_arithmetic = false,
                      .remainders = false,
                      .mul_hi = false,
                      .float64_math = false,
                      .rsqrt = true,
                      .float_atomics = false,
                      .wide_atomics = false,
                      .subgroup_ops = false,
                      .subgroup_ops_on_any_type = false}});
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
        std::vector<compile::DeviceListing> listings;
        for (const Adapter& adapter : adapters())
            listings.push_back({std::to_string(listings.size()), adapter.description});
        listings.push_back({std::string(portable),
                            listings.front().description + ", held to what every browser has"});
        return listings;
    }

    std::unique_ptr<runtime::Driver> open(std::string_view selector) override {
        const bool is_portable = selector == portable;
        const Adapter& adapter = adapters().at(is_portable ? 0 : std::stoi(std::string(selector)));
        WGPULimits limits = portable_limits();
        if (!is_portable) wgpuAdapterGetLimits(adapter.handle.get(), &limits);

        Target target = target_within(limits, is_portable ? "WGSL" : "WGSL with wgpu's features");
        const auto features = is_portable ? std::vector<WGPUFeatureName>()
                                          : enable_native_features(adapter, target.features);
        if (adapter.type == WGPUAdapterType_CPU) target.max_iterations = lavapipe_iterations;
        return make_driver(adapter, limits, features, std::move(target));
    }

    std::unique_ptr<compile::Compiler> compiler(const Target& /*target*/) override {
        return std::make_unique<compile::SourceCompiler>(source::wgsl_dialect());
    }

    Target typical_target() override {
        Target target = target_within(portable_limits(), "WGSL");
        target.max_iterations = lavapipe_iterations;
        return target;
    }

private:
    const std::vector<Adapter>& adapters() {
        library().require_usable();
        const std::lock_guard lock(mutex_);
        if (adapters_.empty()) adapters_ = find_adapters();
        return adapters_;
    }

    os::Mutex mutex_;
    std::vector<Adapter> adapters_;
};

}  // namespace
}  // namespace fusile::webgpu

fusile::compile::Backend* fusile_create_backend() { return new fusile::webgpu::WebGpuBackend; }
