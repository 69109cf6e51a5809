// New tensors. They go to the default device unless one is given.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include <fusile/tensor.hpp>

namespace fusile {

/// A copy of row-major host bytes. Throws ShapeError unless they fill the shape exactly.
Tensor from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape,
                  Device device = default_device());

/// A copy of `values` in row-major order. Without a shape, the result has one axis.
template <Element T>
Tensor tensor(std::span<const T> values, const Shape& shape, Device device = default_device()) {
    return from_bytes(std::as_bytes(values), dtype_of<T>, shape, device);
}

template <Element T>
Tensor tensor(std::initializer_list<T> values, const Shape& shape,
              Device device = default_device()) {
    return tensor(std::span<const T>(values.begin(), values.size()), shape, device);
}

template <Element T>
Tensor tensor(const std::vector<T>& values, const Shape& shape, Device device = default_device()) {
    if constexpr (std::is_same_v<T, bool>) {
        const std::vector<std::uint8_t> bytes(values.begin(), values.end());
        return from_bytes(std::as_bytes(std::span(bytes)), bool_, shape, device);
    } else {
        return tensor(std::span<const T>(values), shape, device);
    }
}

template <Element T>
Tensor tensor(std::span<const T> values) {
    return tensor(values, {std::ssize(values)});
}

template <Element T>
Tensor tensor(std::initializer_list<T> values) {
    return tensor(values, {std::ssize(values)});
}

template <Element T>
Tensor tensor(const std::vector<T>& values) {
    return tensor(values, {std::ssize(values)});
}

/// One value everywhere. The dtype defaults to bool, int64 or float32, by the value's kind.
/// Like `zeros`, `ones` and `arange`, it takes no memory until it is itself evaluated.
Tensor full(const Shape& shape, Scalar value, std::optional<DType> dtype = {},
            Device device = default_device());
Tensor zeros(const Shape& shape, DType dtype = float32, Device device = default_device());
Tensor ones(const Shape& shape, DType dtype = float32, Device device = default_device());

/// `start`, `start + step`, ... up to but without `stop`. The dtype defaults to int64, or to
/// float32 if any argument is a float.
Tensor arange(Scalar start, Scalar stop, Scalar step = 1, std::optional<DType> dtype = {},
              Device device = default_device());
/// 0, 1, ... up to but without `stop`.
Tensor arange(Scalar stop, std::optional<DType> dtype = {}, Device device = default_device());

}  // namespace fusile
