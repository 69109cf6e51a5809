#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <fusile/shape.hpp>

#include "base/sizes/dim.hpp"

namespace fusile {

/// The most elements of one tensor, stored or not. Its size in bytes still fits 63 bits.
inline constexpr std::int64_t max_elements = (std::int64_t{1} << 59) - 1;

/// Formats a shape as Python prints a tuple: "(2, 3)", "(4,)", "()".
std::string format_shape(const Dims& shape);

/// The number of elements of a shape that `checked_size` has accepted.
std::int64_t element_count(const Shape& shape);
Dim element_count(std::span<const Dim> shape);

/// The number of elements. Throws ShapeError for a negative extent or past a limit.
Dim checked_size(std::string_view op, const Dims& shape);
template <std::same_as<Shape> Fixed>
std::int64_t checked_size(std::string_view op, const Fixed& shape) {
    return checked_size(op, Dims(shape)).value();
}

/// The shape with others in place of its last `count` extents.
inline Dims with_last(Dims shape, int count, const Dims& extents) {
    shape.resize(shape.size() - count);
    shape.insert(shape.end(), extents.begin(), extents.end());
    return shape;
}

/// Row-major strides, in elements.
Dims contiguous_strides(const Dims& shape);

/// A symbolic extent is never broadcast, even if its value is 1.
Dims broadcast_shapes(std::string_view op, const Dims& a, const Dims& b);

/// Returns `axis` counted from the front.
int resolve_axis(std::string_view op, int axis, const Dims& shape);

/// The axes counted from the front, in increasing order. Throws if one is named twice.
std::vector<int> resolve_axes(std::string_view op, const Axes& axes, const Dims& shape);

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

}  // namespace fusile
