#include "backends/webgpu/adapter.hpp"

#include <algorithm>

#include "base/types/error.hpp"

namespace fusile::webgpu {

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
