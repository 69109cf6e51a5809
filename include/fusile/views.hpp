// The same elements in another arrangement. A view costs nothing: the kernel that reads it changes
// its indices.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <fusile/tensor.hpp>

namespace fusile {

/// The elements in row-major order under another shape. One extent may be -1, to be inferred.
Tensor reshape(const Operand& x, const Shape& shape);

/// Axis `i` of the result is axis `axes[i]` of `x`.
Tensor permute_dims(const Operand& x, const std::vector<int>& axes);

/// The axes in reverse order.
Tensor transpose(const Operand& x);

/// Repeats axes of extent 1, and adds leading axes, to reach `shape`.
Tensor broadcast_to(const Operand& x, const Shape& shape);

/// Inserts axes of extent 1, at these positions of the result.
Tensor expand_dims(const Operand& x, const Axes& axes = 0);

/// Removes these axes, which must have extent 1; by default, all that have.
Tensor squeeze(const Operand& x, const Axes& axes = {});

/// Reverses the order along these axes.
Tensor flip(const Operand& x, const Axes& axes = {});

/// Python's `start:stop:step`. `{}` is the whole axis, `{2}` is `2:`, and `{0, -1}` is `:-1`.
struct Slice {
    std::optional<std::int64_t> start = {};
    std::optional<std::int64_t> stop = {};
    std::int64_t step = 1;
};

/// One slice for each leading axis: `fu::slice(x, {{1, -1}, {.step = 2}})` is `x[1:-1, ::2]`.
/// Bounds past the ends shorten the slice, as in NumPy.
Tensor slice(const Operand& x, const std::vector<Slice>& slices);

}  // namespace fusile
