#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

namespace fusile {

/// The extent of each axis, outermost first. A single number has the shape `{}`.
using Shape = std::vector<std::int64_t>;

/// The most axes that a tensor may have.
inline constexpr int max_ndim = 32;

/// One axis (`-1`), several (`{0, 2}`) or all of them (`fu::all_axes`).
/// Negative axes count from the end.
class Axes {
public:
    /// All axes.
    Axes() = default;
    Axes(int axis) : list_(std::in_place, 1, axis) {}
    Axes(std::initializer_list<int> axes) : list_(axes) {}
    Axes(std::vector<int> axes) : list_(std::move(axes)) {}

    /// The axes as they were given, or nothing for all of them.
    const std::optional<std::vector<int>>& list() const { return list_; }

private:
    std::optional<std::vector<int>> list_;
};

inline const Axes all_axes;

}  // namespace fusile
