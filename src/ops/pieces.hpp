// Adding pads and concatenations to the graph, in their simplest form. Any extent may be 0.
#pragma once

#include "api/call.hpp"

namespace fusile {

/// The operands are those of the primitive.
Tensor add_pad(const Call& call, const graph::Pad& pad, std::span<const Tensor> operands,
               const Dims& shape);

/// A tensor of this shape that has `x` from `starts` on, and zeros elsewhere.
Tensor among_zeros(const Call& call, const Tensor& x, const Dims& starts, const Dims& shape);

/// The pieces have one dtype, and the same extents on the other axes.
Tensor add_concat(const Call& call, std::span<const Tensor> pieces, int axis);

}  // namespace fusile
