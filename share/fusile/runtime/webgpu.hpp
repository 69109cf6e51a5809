#pragma once

#include <fusile/runtime/session.hpp>

#include "runtime/webgpu/driver.hpp"

namespace fusile::compiled {

/// Catches errors in scopes, since the device and its callback may be the program's.
struct ErrorScopes {
    static Result watch(WGPUDevice device, const char* action, const auto& calls) {
        wgpuDevicePushErrorScope(device, WGPUErrorFilter_OutOfMemory);
        wgpuDevicePushErrorScope(device, WGPUErrorFilter_Validation);
        calls();
        Result result{FUSILE_OK, 0, action};
        const auto note = [](WGPUPopErrorScopeStatus, WGPUErrorType type, WGPUStringView message,
                             void* kept, void*) {
            if (type == WGPUErrorType_NoError) return;
            static_cast<Result*>(kept)->status =
                webgpu::is_out_of_memory(type, webgpu::text_of(message)) ? FUSILE_MEMORY_ERROR
                                                                         : FUSILE_DEVICE_ERROR;
        };
        for (int scope = 0; scope < 2; ++scope)
            wgpuDevicePopErrorScope(device, {nullptr, webgpu::at_once, note, &result, nullptr});
        return result;
    }
};

class WebGpu : public webgpu::Driver<ErrorScopes>, public WithoutContext {
public:
    static constexpr bool has_addresses = false;
    using Loaded = webgpu::Kernel;

    Result open(void* device, const Library<WebGpu>& /*library*/) {
        if (device != nullptr) return Driver::open(static_cast<WGPUDevice>(device));
        WGPUDevice first = first_device();
        if (first == nullptr) return no_device;
        const Result opened = Driver::open(first);
        wgpuDeviceRelease(first);
        return opened;
    }

    Result load(Table<Kernel> kernels, const char* bytes, std::span<Loaded> loaded) const {
        Result result;
        for (std::size_t i = 0; i < kernels.size() && result; ++i)
            result = Driver::load(kernels[i].code(bytes), loaded[i]);
        return result;
    }

    static bool accepts(void* handle, std::size_t bytes) {
        constexpr std::int64_t max_binding_bytes = 128 << 20;
        auto* const buffer = static_cast<WGPUBuffer>(handle);
        const auto size = static_cast<std::int64_t>(wgpuBufferGetSize(buffer));
        return size >= webgpu::padded(bytes, webgpu::vector_bytes) &&
               size % webgpu::word_bytes == 0 && size <= max_binding_bytes &&
               (wgpuBufferGetUsage(buffer) & webgpu::tensor_usage) == webgpu::tensor_usage;
    }

private:
    static WGPUDevice first_device() {
        WGPUInstance instance = webgpu::create_instance();
        const auto keep = [](WGPURequestAdapterStatus, WGPUAdapter given, WGPUStringView,
                             void* kept, void*) { *static_cast<WGPUAdapter*>(kept) = given; };
        WGPURequestAdapterOptions options{};
        options.powerPreference = WGPUPowerPreference_HighPerformance;
        WGPUAdapter adapter = nullptr;
        wgpuInstanceRequestAdapter(instance, &options,
                                   {nullptr, webgpu::at_once, keep, &adapter, nullptr});
        WGPUDevice device = nullptr;
        if (adapter != nullptr) {
            device = webgpu::request_device(adapter, nullptr);
            wgpuAdapterRelease(adapter);
        }
        wgpuInstanceRelease(instance);
        return device;
    }
};

}  // namespace fusile::compiled
