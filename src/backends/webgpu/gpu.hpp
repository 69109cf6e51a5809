#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <string>

#include "base/os/gpu_library.hpp"
#include "base/os/owned.hpp"
#include "runtime/webgpu/driver.hpp"

namespace fusile::webgpu {

const os::GpuLibrary& library();

template <class Handle, auto release>
using Held = Owned<Handle, os::ReleaseIfUsable<library, release>{}>;

/// An open device, and its errors. wgpu reports one by a callback, on the thread of the call that
/// failed. Error scopes would mix up those of different threads.
class Gpu {
public:
    /// How the driver learns of them.
    struct Watcher {
        const Gpu* gpu;

        Result watch(WGPUDevice /*device*/, const char* action, const auto& calls) const {
            calls();
            return gpu->result_of(action);
        }
    };

    Gpu(WGPUAdapter adapter, const WGPULimits& limits, std::span<const WGPUFeatureName> features);
    Gpu(const Gpu&) = delete;
    Gpu& operator=(const Gpu&) = delete;

    WGPUDevice device() const { return device_.get(); }

    /// Throws DeviceError once the device is lost.
    void require_usable() const;
    /// Throws MemoryError or DeviceError, with wgpu's message, if this thread's call has failed.
    void check(Result result) const;
    /// That message, for a caller that throws in its own way.
    static std::string take_error();

private:
    Result result_of(const char* action) const;

    std::once_flag noting_loss_;
    std::string loss_;
    std::atomic<bool> is_lost_ = false;  // once that is written
    Held<WGPUDevice, wgpuDeviceRelease> device_;
};

}  // namespace fusile::webgpu
