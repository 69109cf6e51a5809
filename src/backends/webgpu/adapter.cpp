#include "backends/webgpu/adapter.hpp"

#include <algorithm>

#include "base/types/error.hpp"

namespace fusile::webgpu {
namespace {

// Its structures change between major versions. A build that was given no version reports 0.
void require_known_version() {
    constexpr std::uint32_t known = 27;
    const std::uint32_t major = wgpuGetVersion() >> 24;
    if (major != known && major != 0)
        fail<DeviceError>("wgpu-native is version {}, and Fusile needs {}", major, known);
}

}  // namespace

Adapter::Adapter(WGPUAdapter adapter) : handle(adapter) {
    WGPUAdapterInfo info{};
    wgpuAdapterGetInfo(adapter, &info);
    const char* api = info.backendType == WGPUBackendType_Vulkan  ? "Vulkan"
                      : info.backendType == WGPUBackendType_Metal ? "Metal"
                                                                  : "Direct3D 12";
    description = fmt::format("{}, {}", text_of(info.device), api);
    type = info.adapterType;
    vendor = info.vendorID;
    wgpuAdapterInfoFreeMembers(info);
}

bool Adapter::has(WGPUNativeFeature feature) const {
    return wgpuAdapterHasFeature(handle.get(), static_cast<WGPUFeatureName>(feature)) != 0;
}

std::vector<Adapter> find_adapters() {
    require_known_version();
    const Held<WGPUInstance, wgpuInstanceRelease> instance(create_instance());

    std::vector<WGPUAdapter> handles(
        wgpuInstanceEnumerateAdapters(instance.get(), nullptr, nullptr));
    if (handles.empty()) {
        throw DeviceError(
            "wgpu finds no adapter; install your GPU's Vulkan driver, or lavapipe "
            "(mesa-vulkan-drivers) for the CPU");
    }
    wgpuInstanceEnumerateAdapters(instance.get(), nullptr, handles.data());
    std::vector<Adapter> adapters(handles.begin(), handles.end());
    std::ranges::stable_sort(adapters, {}, &Adapter::type);
    return adapters;
}

}  // namespace fusile::webgpu
