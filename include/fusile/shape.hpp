#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace fusile {

/// The extent of each axis, outermost first. A single number has the shape `{}`.
using Shape = std::vector<std::int64_t>;

/// The most axes that a tensor may have.
inline constexpr int max_ndim = 32;

class Tensor;

namespace detail {

/// What is passed for an axis by mistake, as in `max(x, 0.0)` or `sum(x, true)`.
template <class T>
concept NoAxis =
    std::is_floating_point_v<T> || std::is_same_v<T, bool> || std::is_same_v<T, Tensor>;

}  // namespace detail

/// An `int` that no float converts to. A negative axis counts from the end.
class Axis {
public:
    constexpr Axis(int axis = 0) : axis_(axis) {}
    template <detail::NoAxis T>
    Axis(const T& /*mistake*/) {
        static_assert(!detail::NoAxis<T>,
                      "this argument is an axis, so it must be an integer; to compare each element "
                      "with a number or a tensor, use fu::maximum or fu::minimum");
    }

    constexpr operator int() const { return axis_; }

private:
    int axis_ = 0;
};

/// One axis (`-1`), several (`{0, 2}`) or all of them (`fu::all_axes`).
/// Negative axes count from the end.
class Axes {
public:
    /// All axes.
    Axes() = default;
    Axes(int axis) : list_(std::in_place, 1, axis) {}
    Axes(Axis axis) : Axes(static_cast<int>(axis)) {}
    template <detail::NoAxis T>
    Axes(const T& mistake) : Axes(Axis(mistake)) {}
    Axes(std::initializer_list<int> axes) : list_(axes) {}
    Axes(std::vector<int> axes) : list_(std::move(axes)) {}

    /// The axes as they were given, or nothing for all of them.
    const std::optional<std::vector<int>>& list() const { return list_; }

private:
    std::optional<std::vector<int>> list_;
};

inline const Axes all_axes;

}  // namespace fusile
