#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <fusile/shape.hpp>

namespace fusile {

/// The most elements of one tensor, stored or not. Its size in bytes still fits 63 bits.
inline constexpr std::int64_t max_elements = (std::int64_t{1} << 59) - 1;

/// As Python prints a tuple: "(2, 3)", "(4,)", "()".
std::string format_shape(const Shape& shape);

/// The number of elements of a shape that `checked_size` has accepted.
std::int64_t element_count(const Shape& shape);

/// The number of elements. Throws ShapeError for a negative extent or past a limit.
std::int64_t checked_size(std::string_view op, const Shape& shape);

/// Row-major strides, in elements.
std::vector<std::int64_t> contiguous_strides(const Shape& shape);

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

/// `axis` counted from the front.
int resolve_axis(std::string_view op, int axis, const Shape& shape);

/// The axes counted from the front, in increasing order. Throws if one is named twice.
std::vector<int> resolve_axes(std::string_view op, const Axes& axes, const Shape& shape);

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

}  // namespace fusile
