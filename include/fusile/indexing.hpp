// Reading and updating by indices and masks. An update gives a new tensor, in the old one's memory
// if nothing else holds that. Its values broadcast, and must not need a wider dtype.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <fusile/tensor.hpp>
#include <fusile/views.hpp>

namespace fusile {

/// What an index does that is out of range even when a negative one is counted from the end.
enum class IndexMode : std::uint8_t {
    raise,  ///< it touches no memory, and reading the result throws IndexError
    clamp,  ///< it takes the nearer end
    wrap,   ///< it goes round the axis
    fill,   ///< it reads `fill_value`, and updates nothing
};

struct IndexOptions {
    IndexMode mode = IndexMode::raise;
    Scalar fill_value = false;
};

/// The entries of `x` at `indices` along `axis`, which the axes of `indices` replace.
/// Without an axis, `x` is flattened first. `indices` may be one host integer.
Tensor take(const Operand& x, const Operand& indices, std::optional<Axis> axis = {},
            IndexOptions options = {});

/// Update what `take` would read. Duplicates accumulate in `index_add`; in `index_set` the last
/// wins.
Tensor index_add(const Operand& x, const Operand& indices, const Operand& values, Axis axis = 0,
                 IndexOptions options = {});
Tensor index_set(const Operand& x, const Operand& indices, const Operand& values, Axis axis = 0,
                 IndexOptions options = {});

/// Each line along `axis` has indices of its own. They have as many axes as `x`, and the two
/// broadcast on the others.
Tensor take_along_axis(const Operand& x, const Operand& indices, Axis axis = -1,
                       IndexOptions options = {});

/// Update what `take_along_axis` would read. In `scatter` the last of several duplicates wins; in
/// the others all count, with the old value. NaN propagates.
Tensor scatter(const Operand& x, const Operand& indices, const Operand& values, Axis axis = -1,
               IndexOptions options = {});
Tensor scatter_add(const Operand& x, const Operand& indices, const Operand& values, Axis axis = -1,
                   IndexOptions options = {});
Tensor scatter_min(const Operand& x, const Operand& indices, const Operand& values, Axis axis = -1,
                   IndexOptions options = {});
Tensor scatter_max(const Operand& x, const Operand& indices, const Operand& values, Axis axis = -1,
                   IndexOptions options = {});

/// Replaces what `slice` would read.
Tensor slice_scatter(const Operand& x, const Operand& values, const std::vector<Slice>& slices);
/// Puts `values`, which has as many axes, at `start` along `axis`. It is an IndexError if it
/// overruns, as for `narrow`.
Tensor slice_scatter(const Operand& x, const Operand& values, Axis axis, const Position& start);

// The shapes of these depend on the values, so they evaluate the mask and wait for a count.

/// For each axis, the int64 coordinates of the elements that are not zero, in row-major order.
std::vector<Tensor> nonzero(const Operand& x);
/// NumPy's `x[mask]`: the mask is bool, and has the shape of the leading axes of `x`.
Tensor masked_select(const Operand& x, const Operand& mask);
/// Replaces what `masked_select` would read.
Tensor masked_scatter(const Operand& x, const Operand& mask, const Operand& values);

}  // namespace fusile
