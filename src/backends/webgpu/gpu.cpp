#include "backends/webgpu/gpu.hpp"

#include <optional>
#include <utility>

#include "base/os/per_thread.hpp"
#include "base/types/error.hpp"

namespace fusile::webgpu {
namespace {

struct Failure {
    fusile_status status;
    std::string message;
};

// The first failure since the last check. Later ones are its consequences.
std::optional<Failure>& failure() {
    thread_local os::PerThread<std::optional<Failure>> first;
    return *first;
}

void note_failure(WGPUErrorType type, WGPUStringView message) {
    if (failure()) return;
    const std::string_view text = text_of(message);
    failure() = {is_out_of_memory(type, text) ? FUSILE_MEMORY_ERROR : FUSILE_DEVICE_ERROR,
                 std::string(text)};
}

}  // namespace

const os::GpuLibrary& library() {
    static const os::GpuLibrary started("WebGPU", os::Teardown::early);
    return started;
}

Gpu::Gpu(WGPUAdapter adapter, const WGPULimits& limits, std::span<const WGPUFeatureName> features) {
    WGPUDeviceDescriptor description{};
    description.requiredFeatureCount = features.size();
    description.requiredFeatures = features.data();
    description.requiredLimits = &limits;
    description.uncapturedErrorCallbackInfo.callback = [](const WGPUDevice*, WGPUErrorType type,
                                                          WGPUStringView message, void*,
                                                          void*) { note_failure(type, message); };
    description.deviceLostCallbackInfo.mode = at_once;
    description.deviceLostCallbackInfo.userdata1 = this;
    description.deviceLostCallbackInfo.callback = [](const WGPUDevice*, WGPUDeviceLostReason,
                                                     WGPUStringView message, void* self, void*) {
        Gpu& gpu = *static_cast<Gpu*>(self);
        std::call_once(gpu.noting_loss_, [&] { gpu.loss_ = text_of(message); });
        gpu.is_lost_ = true;
    };
    device_.reset(request_device(adapter, &description, [](WGPUStringView reason) {
        note_failure(WGPUErrorType_Unknown, reason);
    }));
    check(result_of("open the device"));
}

void Gpu::require_usable() const {
    if (is_lost_) fail<DeviceError>("the WebGPU device is lost: {}", loss_);
}

Result Gpu::result_of(const char* action) const {
    if (is_lost_) return {FUSILE_DEVICE_ERROR, 0, action};
    return failure() ? Result{failure()->status, 0, action} : Result();
}

std::string Gpu::take_error() {
    const std::optional<Failure> failed = std::exchange(failure(), std::nullopt);
    return failed ? failed->message : "it gave no reason";
}

void Gpu::check(Result result) const {
    if (result) return;
    const std::string reason = take_error();
    require_usable();
    if (result.status == FUSILE_MEMORY_ERROR)
        fail<MemoryError>("WebGPU could not {}: {}", result.action, reason);
    fail<DeviceError>("WebGPU could not {}: {}", result.action, reason);
}

}  // namespace fusile::webgpu
