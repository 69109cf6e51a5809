// Tensors' bytes on the host, with no more copies than the device needs.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>

#include <fusile/tensor.hpp>

#include "base/os/host.hpp"
#include "base/types/number.hpp"

namespace fusile {

/// A tensor's elements in row-major order. They are its own memory on a CPU, and otherwise a copy.
class HostBytes {
public:
    explicit HostBytes(const Tensor& tensor);

    std::span<const std::byte> bytes() const { return bytes_; }
    /// Part 0 of an element is the real one, and part 1 the imaginary one.
    Number part_of(std::int64_t element, int part) const;

private:
    Tensor tensor_;
    std::optional<os::HostBuffer> copy_;
    std::span<const std::byte> bytes_;
};

/// Makes a tensor from the bytes that `fill` writes. For a bool, any byte other than 0 is true.
Tensor fill_on_host(DType dtype, const Shape& shape, Device device,
                    const std::function<void(std::span<std::byte>)>& fill);

}  // namespace fusile
