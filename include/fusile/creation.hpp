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
                  Device device = default_device(), CallSite site = CallSite::current());

/// A copy of `values` in row-major order. Without a shape, the result has one axis.
template <Element T>
Tensor tensor(std::span<const T> values, const Shape& shape, Device device = default_device(),
              CallSite site = CallSite::current()) {
    return from_bytes(std::as_bytes(values), dtype_of<T>, shape, device, site);
}

template <Element T>
Tensor tensor(std::initializer_list<T> values, const Shape& shape, Device device = default_device(),
              CallSite site = CallSite::current()) {
    return tensor(std::span<const T>(values.begin(), values.size()), shape, device, site);
}

template <Element T>
Tensor tensor(const std::vector<T>& values, const Shape& shape, Device device = default_device(),
              CallSite site = CallSite::current()) {
    if constexpr (std::is_same_v<T, bool>) {
        const std::vector<std::uint8_t> bytes(values.begin(), values.end());
        return from_bytes(std::as_bytes(std::span(bytes)), bool_, shape, device, site);
    } else {
        return tensor(std::span<const T>(values), shape, device, site);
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

namespace detail {

template <class Range>
using ElementIn = typename decltype(std::span(std::declval<const Range&>()))::value_type;

}  // namespace detail

/// Of any contiguous range: a `std::array`, a C array, a span, a vector with its own allocator.
template <class Range>
    requires Element<detail::ElementIn<Range>>
Tensor tensor(const Range& values, const Shape& shape, Device device = default_device(),
              CallSite site = CallSite::current()) {
    return from_bytes(std::as_bytes(std::span(values)), dtype_of<detail::ElementIn<Range>>, shape,
                      device, site);
}

template <class Range>
    requires Element<detail::ElementIn<Range>>
Tensor tensor(const Range& values) {
    return tensor(values, {std::ssize(std::span(values))});
}

/// One value everywhere. The dtype defaults to bool, int64, float32 or complex64.
/// Like `zeros`, `ones` and `arange`, it takes no memory until it is itself evaluated.
Tensor full(const Dims& shape, Scalar value, std::optional<DType> dtype = {},
            Device device = default_device());
Tensor zeros(const Dims& shape, DType dtype = default_float(), Device device = default_device());
Tensor ones(const Dims& shape, DType dtype = default_float(), Device device = default_device());

/// With the shape and the device of `x`, and by default its dtype.
Tensor full_like(const Operand& x, Scalar value, std::optional<DType> dtype = {});
Tensor zeros_like(const Operand& x, std::optional<DType> dtype = {});
Tensor ones_like(const Operand& x, std::optional<DType> dtype = {});

/// `start`, `start + step`, ... up to but without `stop`. The dtype defaults to int64, or to
/// float32 if any argument is a float.
Tensor arange(Scalar start, Scalar stop, Scalar step = 1, std::optional<DType> dtype = {},
              Device device = default_device());
/// 0, 1, ... up to but without `stop`.
Tensor arange(Scalar stop, std::optional<DType> dtype = {}, Device device = default_device());

namespace detail {
Tensor arange(const Dim& start, const Dim& stop, std::int64_t step, DType dtype, Device device);
}

/// Likewise with a Dim for an end.
template <std::convertible_to<Dim> Start, std::convertible_to<Dim> Stop>
    requires std::same_as<Start, Dim> || std::same_as<Stop, Dim>
Tensor arange(const Start& start, const Stop& stop, std::int64_t step = 1,
              std::optional<DType> dtype = {}, Device device = default_device()) {
    return detail::arange(start, stop, step, dtype.value_or(int64), device);
}

template <std::same_as<Dim> Stop>
Tensor arange(const Stop& stop, std::optional<DType> dtype = {}, Device device = default_device()) {
    return detail::arange(0, stop, 1, dtype.value_or(int64), device);
}

struct LinspaceOptions {
    /// A float or a complex dtype. By default float32, or complex64 for complex bounds, or
    /// that of the bounds if they are tensors.
    std::optional<DType> dtype = {};
    /// Whether `stop` is the last value, or the one after it.
    bool endpoint = true;
};

/// `count` evenly spaced values, each as if rounded once. The ends are exact, and so is a zero.
/// Ends that are tensors broadcast after a new first axis, and decide the device. With those, or a
/// symbolic count, the ends are exact and the rest are within three roundings of the larger end.
Tensor linspace(const Operand& start, const Operand& stop, const Dim& count,
                LinspaceOptions options = {}, Device device = default_device());

struct EyeOptions {
    /// By default, as many as rows.
    std::optional<Dim> columns = {};
    /// The diagonal that holds the ones. Those above the main one are positive.
    Dim k = 0;
    DType dtype = default_float();
};

Tensor eye(const Dim& rows, const EyeOptions& options = {}, Device device = default_device());

/// Matrices with zeros above, or below, their diagonal number `k`.
Tensor tril(const Operand& x, const Dim& k = 0);
Tensor triu(const Operand& x, const Dim& k = 0);

enum class GridIndexing : std::uint8_t {
    xy,  ///< the first tensor runs along the second axis, and the second along the first
    ij,  ///< each runs along its own axis
};

/// Each tensor, flattened and broadcast over the others.
std::vector<Tensor> meshgrid(const std::vector<Tensor>& tensors,
                             GridIndexing indexing = GridIndexing::xy,
                             CallSite site = CallSite::current());

}  // namespace fusile
