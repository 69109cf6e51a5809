#pragma once

#include <wgpu.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/os/gpu_library.hpp"
#include "base/os/owned.hpp"

namespace fusile::webgpu {

const os::GpuLibrary& library();

template <class Handle, auto release>
using Held = Owned<Handle, os::ReleaseIfUsable<library, release>{}>;

using BufferHandle = Held<WGPUBuffer, wgpuBufferRelease>;

inline WGPUStringView view_of(std::string_view text) { return {text.data(), text.size()}; }
std::string text_of(WGPUStringView view);

/// An open device, and its errors. wgpu reports one by a callback, on the thread of the call that
/// failed, and returns an invalid object. Submitting that would end the process, so each step that
/// can fail is followed by `check`.
class Gpu {
public:
    Gpu(WGPUAdapter adapter, const WGPULimits& limits, std::span<const WGPUFeatureName> features);
    Gpu(const Gpu&) = delete;
    Gpu& operator=(const Gpu&) = delete;

    /// Throws DeviceError once the device is lost.
    WGPUDevice device() const;

    /// Throws if a call on this thread has failed since the last check.
    void check(std::string_view doing) const;
    /// The same as a message, for a caller that throws in its own way.
    static std::optional<std::string> take_error();

    /// Null if there is no room.
    BufferHandle create_buffer(std::int64_t bytes, WGPUBufferUsage usage) const;

private:
    mutable os::Mutex mutex_;
    std::optional<std::string> loss_;
    Held<WGPUDevice, wgpuDeviceRelease> device_;
};

}  // namespace fusile::webgpu
