#pragma once

#include <memory>
#include <string>

#include <fusile/device.hpp>

#include "compile/kernel_cache.hpp"
#include "runtime/allocator.hpp"

namespace fusile::detail {

/// All that belongs to one open device. It lasts as long as the process.
class DeviceContext {
public:
    DeviceContext(std::string name, compile::Backend& backend,
                  const compile::DeviceListing& listing, const NativeHandles* handles)
        : name_(std::move(name)),
          description_(listing.description),
          driver_(handles != nullptr ? backend.adopt(listing.selector, *handles)
                                     : backend.open(listing.selector)),
          allocator_(*driver_, name_),
          kernels_(*driver_, backend.compiler(driver_->target()), name_) {}

    static DeviceContext& of(Device device) { return *device.context_; }
    Device device() { return Device(*this); }

    const std::string& name() const { return name_; }
    const std::string& description() const { return description_; }
    const Target& target() const { return driver_->target(); }
    runtime::Driver& driver() { return *driver_; }
    runtime::Allocator& allocator() { return allocator_; }
    compile::KernelCache& kernels() { return kernels_; }

private:
    std::string name_;
    std::string description_;
    std::unique_ptr<runtime::Driver> driver_;
    runtime::Allocator allocator_;
    compile::KernelCache kernels_;
};

}  // namespace fusile::detail

namespace fusile {

inline detail::DeviceContext& context_of(Device device) {
    return detail::DeviceContext::of(device);
}

}  // namespace fusile
