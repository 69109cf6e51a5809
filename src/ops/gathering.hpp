// Gathers and scatters for composites, whose indices need no check.
#pragma once

#include "api/call.hpp"

namespace fusile {

/// `take`, for indices that are in range.
Tensor take_unchecked(const Call& call, const Tensor& x, const Tensor& indices, int axis);

/// `take` on the first axis, and `take_along_axis` on the last, for labels. A negative label is out
/// of range.
Tensor take_rows_by_label(const Call& call, const Tensor& x, const Operand& labels);
Tensor take_from_lines_by_label(const Call& call, const Tensor& x, const Tensor& labels);

/// `index_set` on the first axis, for indices of one axis that differ unless they are out of range.
/// Those that are set nothing.
Tensor set_distinct(const Call& call, const Tensor& x, const Tensor& indices, const Tensor& values);

/// A scatter of values that have the indices' shape, in a dtype that devices can merge.
Tensor scatter_values(const Call& call, const graph::Scatter& scatter, const Tensor& x,
                      const Tensor& indices, const Tensor& values);

/// The row-major positions of the elements that are not zero. It waits for their number.
Tensor flat_nonzero(const Call& call, const Tensor& x);

}  // namespace fusile
