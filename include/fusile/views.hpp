// The same elements in another arrangement. A view costs nothing: the kernel that reads it changes
// its indices.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <variant>
#include <vector>

#include <fusile/tensor.hpp>

namespace fusile {

/// The elements in row-major order under another shape. One extent may be -1, to be inferred.
Tensor reshape(const Operand& x, const Dims& shape);

/// Axis `i` of the result is axis `axes[i]` of `x`.
Tensor permute_dims(const Operand& x, const std::vector<int>& axes);

/// The axes in reverse order.
Tensor transpose(const Operand& x);

/// The last two axes exchanged.
Tensor matrix_transpose(const Operand& x);
Tensor swapaxes(const Operand& x, Axis first, Axis second);

/// Moves axes to these positions of the result. The others keep their order.
Tensor moveaxis(const Operand& x, const Axes& sources, const Axes& destinations);

/// Repeats axes of extent 1, and adds leading axes, to reach `shape`.
Tensor broadcast_to(const Operand& x, const Dims& shape);

/// The shape that all of these broadcast to, and the tensors brought to theirs.
Shape broadcast_shapes(const std::vector<Shape>& shapes);
std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors,
                                     CallSite site = CallSite::current());
/// Inserts axes of extent 1, at these positions of the result.
Tensor expand_dims(const Operand& x, const Axes& axes = 0);

/// Removes these axes, which must have extent 1; by default, all that have.
Tensor squeeze(const Operand& x, const Axes& axes = {});

/// Reverses the order along these axes.
Tensor flip(const Operand& x, const Axes& axes = {});

/// A place on an axis: an integer, a Dim, or an integer tensor without axes, whose value may come
/// only when the op runs.
using Position = std::variant<Dim, Tensor>;

/// Python's `start:stop:step`. `{}` is the whole axis, `{2}` is `2:`, and `{0, -1}` is `:-1`.
/// Bounds that are traced must be a fixed distance apart, as in `{i, i + 4}`.
struct Slice {
    std::optional<Position> start = {};
    std::optional<Position> stop = {};
    std::int64_t step = 1;
};

/// One slice for each leading axis: `fu::slice(x, {{1, -1}, {.step = 2}})` is `x[1:-1, ::2]`.
/// Bounds past the ends shorten the slice, as in NumPy. Traced ones cannot, and give IndexError.
Tensor slice(const Operand& x, const std::vector<Slice>& slices);

/// `length` positions from `start`, which may count from the end. It is an IndexError if they
/// overrun, which for a tensor comes when the result is read.
Tensor narrow(const Operand& x, Axis axis, const Position& start, const Dim& length);

/// Into so many equal pieces.
std::vector<Tensor> split(const Operand& x, std::int64_t pieces, Axis axis = 0);
/// At these positions, as in NumPy: `{2, 5}` gives `:2`, `2:5` and `5:`.
std::vector<Tensor> split(const Operand& x, const Dims& positions, Axis axis = 0);
inline std::vector<Tensor> split(const Operand& x, std::initializer_list<Dim> positions,
                                 Axis axis = 0) {
    return split(x, Dims(positions), axis);
}
/// Into so many pieces, of which the first may be one longer: 7 into 3 gives 3, 2 and 2.
std::vector<Tensor> chunk(const Operand& x, std::int64_t pieces, Axis axis = 0);
/// One tensor for each position of the axis, without it.
std::vector<Tensor> unstack(const Operand& x, Axis axis = 0);

/// The whole tensor, so many times along each of the last axes.
Tensor tile(const Operand& x, const Dims& repetitions);

/// The diagonal of two axes, as a new last one. Those above the main one have positive offsets.
Tensor diagonal(const Operand& x, std::int64_t offset = 0, Axis first = -2, Axis second = -1);

/// Every window of `size` neighbours: `axis` counts the windows, and a new last axis goes along
/// each.
Tensor sliding_window_view(const Operand& x, const Dim& size, Axis axis = -1);

}  // namespace fusile
