#include "backends/webgpu/gpu.hpp"

#include <utility>

#include "base/os/per_thread.hpp"
#include "base/types/error.hpp"

namespace fusile::webgpu {
namespace {

struct Failure {
    WGPUErrorType type;
    std::string message;
};

// The first since the last check: later ones are its consequences.
std::optional<Failure>& failure() {
    thread_local os::PerThread<std::optional<Failure>> first;
    return *first;
}

}  // namespace

const os::GpuLibrary& library() {
    static const os::GpuLibrary started("WebGPU", os::Teardown::early);
    return started;
}

std::string text_of(WGPUStringView view) {
    if (view.data == nullptr) return "";
    return view.length == WGPU_STRLEN ? view.data : std::string(view.data, view.length);
}

Gpu::Gpu(WGPUAdapter adapter, const WGPULimits& limits, std::span<const WGPUFeatureName> features) {
    WGPUDeviceDescriptor description{};
    description.requiredFeatureCount = features.size();
    description.requiredFeatures = features.data();
    description.requiredLimits = &limits;
    description.uncapturedErrorCallbackInfo.callback = [](const WGPUDevice*, WGPUErrorType type,
                                                          WGPUStringView message, void*, void*) {
        if (failure()) return;
        failure() = {type, text_of(message)};
        // wgpu-native calls this a validation error.
        if (failure()->message.find("Not enough memory left") != std::string::npos)
            failure()->type = WGPUErrorType_OutOfMemory;
    };
    description.deviceLostCallbackInfo.mode = WGPUCallbackMode_AllowSpontaneous;
    description.deviceLostCallbackInfo.userdata1 = this;
    description.deviceLostCallbackInfo.callback = [](const WGPUDevice*, WGPUDeviceLostReason,
                                                     WGPUStringView message, void* self, void*) {
        Gpu& gpu = *static_cast<Gpu*>(self);
        const std::lock_guard lock(gpu.mutex_);
        gpu.loss_ = text_of(message);
    };

    // wgpu answers before it returns.
    WGPURequestDeviceCallbackInfo answer{};
    answer.mode = WGPUCallbackMode_AllowSpontaneous;
    answer.userdata1 = this;
    answer.callback = [](WGPURequestDeviceStatus, WGPUDevice device, WGPUStringView message,
                         void* self, void*) {
        static_cast<Gpu*>(self)->device_.reset(device);
        if (device == nullptr) failure() = {WGPUErrorType_Unknown, text_of(message)};
    };
    wgpuAdapterRequestDevice(adapter, &description, answer);
    check("open the device");
}

WGPUDevice Gpu::device() const {
    const std::lock_guard lock(mutex_);
    if (loss_) fail<DeviceError>("the WebGPU device is lost: {}", *loss_);
    return device_.get();
}

std::optional<std::string> Gpu::take_error() {
    if (!failure()) return std::nullopt;
    return std::exchange(failure(), std::nullopt)->message;
}

void Gpu::check(std::string_view doing) const {
    const std::optional<Failure> failed = std::exchange(failure(), std::nullopt);
    device();
    if (!failed) return;
    if (failed->type == WGPUErrorType_OutOfMemory)
        fail<MemoryError>("WebGPU could not {}: {}", doing, failed->message);
    fail<DeviceError>("WebGPU could not {}: {}", doing, failed->message);
}

BufferHandle Gpu::create_buffer(std::int64_t bytes, WGPUBufferUsage usage) const {
    WGPUBufferDescriptor description{};
    description.size = bytes;
    description.usage = usage;
    BufferHandle buffer(wgpuDeviceCreateBuffer(device(), &description));
    if (failure() && failure()->type == WGPUErrorType_OutOfMemory) {
        failure().reset();
        return nullptr;
    }
    check("allocate memory");
    return buffer;
}

}  // namespace fusile::webgpu
