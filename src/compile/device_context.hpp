#pragma once

#include <memory>
#include <string>

#include <fusile/device.hpp>

#include "compile/kernel_cache.hpp"
#include "runtime/allocator.hpp"

namespace fusile::detail {

/// Everything that belongs to one open device. It lasts as long as the process. A device that
/// adopted one of the program's streams and is no longer in use is reused for the next stream, with
/// its kernels and plans.
class DeviceContext {
public:
    DeviceContext(std::string name, compile::Backend& backend,
                  const compile::DeviceListing& listing, const NativeHandles* handles);

    static DeviceContext& of(const Device& device) { return *device.context_; }
    Device device() { return is_adopted_ ? leased_device() : unleased_device(); }
    /// Returns a handle for the device's own caches, which must not keep it in use.
    Device unleased_device() { return {*this, nullptr}; }
    /// For a device on an adopted stream, whether the program still holds a Device or a tensor of
    /// it.
    bool is_in_use();

    const std::string& name() const { return name_; }
    const std::string& description() const { return description_; }
    const Target& target() const { return driver_->target(); }
    runtime::Driver& driver() { return *driver_; }
    runtime::Allocator& allocator() { return *allocator_; }
    compile::KernelCache& kernels() { return kernels_; }

private:
    Device leased_device();

    std::string name_;
    std::string description_;
    bool is_adopted_;
    os::Mutex lease_mutex_;
    std::weak_ptr<void> lease_;
    std::unique_ptr<runtime::Driver> driver_;
    compile::KernelCache kernels_;
    std::unique_ptr<runtime::Allocator>
        allocator_;  // the last, since other devices come to know it
};

}  // namespace fusile::detail

namespace fusile {

inline detail::DeviceContext& context_of(const Device& device) {
    return detail::DeviceContext::of(device);
}

/// For stand-ins that are never evaluated. It opens no device if the program has opened one.
Device any_device();

}  // namespace fusile
