#pragma once

#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fusile/dtype.hpp>

namespace fusile {

namespace detail {
class DeviceContext;
}

/// A program's own handles of a device.
struct NativeHandles {
    /// A `CUcontext`. Null stands for the stream's.
    void* context = nullptr;
    /// A `cudaStream_t`. Null is the default stream.
    void* stream = nullptr;
};

/// A place where tensors live and kernels run. Copies are cheap and compare equal.
class Device {
public:
    /// Opens a device by name: "cpu", "cuda", "cuda:1", "check", "check:cuda".
    /// Throws DeviceError, with the reason, if it is unknown or unavailable.
    explicit Device(std::string_view name);
    /// A CUDA device whose work goes on the program's own stream, which must outlive its use here:
    /// `fu::Device("cuda", {.stream = stream})`. Each stream makes a device of its own, which is
    /// released with the last of its copies and tensors.
    Device(std::string_view name, const NativeHandles& handles);

    /// The full name: "cuda:0" for a device opened as "cuda".
    const std::string& name() const;

    /// What the hardware calls itself.
    const std::string& description() const;

    /// Whether it computes in this dtype. Some devices have no float64, and so no complex128.
    bool supports(DType dtype) const;

    friend bool operator==(const Device& a, const Device& b) { return a.context_ == b.context_; }

private:
    friend class detail::DeviceContext;

    Device(detail::DeviceContext& context, std::shared_ptr<void> lease)
        : context_(&context), lease_(std::move(lease)) {}

    detail::DeviceContext* context_;
    std::shared_ptr<void> lease_;  // null unless the stream is the program's
};

std::ostream& operator<<(std::ostream& stream, Device device);

/// The devices that can be opened, the CPU first.
std::vector<Device> devices();

/// One line of `fusile devices`.
struct DeviceStatus {
    std::string name;
    bool available = false;
    std::string description;  ///< the hardware, or why the device is unavailable
};

/// Every device that Fusile has a back end for, available or not.
std::vector<DeviceStatus> device_statuses();

/// Where new tensors go: what a DefaultsScope chose, else `set_default_device`, else
/// `FUSILE_DEVICE`, else the CPU.
Device default_device();
void set_default_device(Device device);

}  // namespace fusile
