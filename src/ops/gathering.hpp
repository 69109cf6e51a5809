// Gathers and scatters for composites, whose indices need no check.
#pragma once

#include "api/call.hpp"

namespace fusile {

/// `take` and `take_along_axis`, for indices that are in range.
Tensor take_unchecked(const Call& call, const Tensor& x, const Tensor& indices, int axis);
Tensor take_along_unchecked(const Call& call, const Tensor& x, const Tensor& indices, int axis);

/// `take`, `take_along_axis` on the last axis, `index_set` without duplicates, and `index_add` with
/// any merge, for labels. A negative label is out of range.
Tensor take_by_label(const Call& call, const Tensor& x, const Operand& labels, int axis);
Tensor take_from_lines_by_label(const Call& call, const Tensor& x, const Tensor& labels);
Tensor set_by_label(const Call& call, const Tensor& x, const Tensor& labels, const Tensor& values,
                    int axis);
Tensor merge_by_label(const Call& call, graph::Merge merge, const Tensor& x, const Operand& labels,
                      const Tensor& values, int axis);

/// Converts indices to a signed dtype that also holds the extent. An index that does not fit that
/// dtype is out of range either way.
Tensor as_signed_indices(const Tensor& indices, const Dim& extent);

/// Throws IndexError, for indices into an axis that is empty.
[[noreturn]] void refuse_empty_axis(const Call& call, const Tensor& x, int axis);

/// `index_set` on the first axis, for indices of one axis that are distinct unless they are out of
/// range. An index that is out of range sets nothing.
Tensor set_distinct(const Call& call, const Tensor& x, const Tensor& indices, const Tensor& values);

/// A scatter of values that have the indices' shape, in a dtype that devices can merge.
Tensor scatter_values(const Call& call, const graph::Scatter& scatter, const Tensor& x,
                      const Tensor& indices, const Tensor& values);

/// The row-major positions of the elements that are not zero. It waits for their number.
Tensor flat_nonzero(const Call& call, const Tensor& x);

}  // namespace fusile
