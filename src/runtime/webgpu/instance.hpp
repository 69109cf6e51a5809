// Finding a device of wgpu-native, which answers each request before it returns.
#pragma once

#include <wgpu.h>

#include <string_view>

namespace fusile::webgpu {

inline constexpr WGPUCallbackMode at_once = WGPUCallbackMode_AllowSpontaneous;

inline WGPUInstance create_instance() noexcept {
    WGPUInstanceExtras extras{};
    extras.chain.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras);
    extras.backends = WGPUInstanceBackend_Primary;
    extras.flags = WGPUInstanceFlag_DiscardHalLabels;  // the default may turn on validation layers
    const WGPUInstanceDescriptor description{&extras.chain, {}};
    return wgpuCreateInstance(&description);
}

/// `description` may be null. If the adapter refuses, it calls `on_refusal` and returns null.
inline WGPUDevice request_device(WGPUAdapter adapter, const WGPUDeviceDescriptor* description,
                                 void (*on_refusal)(WGPUStringView reason) = nullptr) noexcept {
    struct Request {
        void (*on_refusal)(WGPUStringView);
        WGPUDevice device = nullptr;
    } request{on_refusal};
    const auto answer = [](WGPURequestDeviceStatus, WGPUDevice device, WGPUStringView reason,
                           void* context, void*) {
        Request& own = *static_cast<Request*>(context);
        own.device = device;
        if (device == nullptr && own.on_refusal != nullptr) own.on_refusal(reason);
    };
    wgpuAdapterRequestDevice(adapter, description, {nullptr, at_once, answer, &request, nullptr});
    return request.device;
}

/// wgpu-native calls a lack of memory a validation error.
inline bool is_out_of_memory(WGPUErrorType type, std::string_view message) noexcept {
    return type == WGPUErrorType_OutOfMemory ||
           message.find("Not enough memory left") != std::string_view::npos;
}

inline std::string_view text_of(WGPUStringView view) noexcept {
    if (view.data == nullptr) return {};
    return view.length == WGPU_STRLEN ? view.data : std::string_view(view.data, view.length);
}

}  // namespace fusile::webgpu
