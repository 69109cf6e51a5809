// Bringing an op's operands, tensors and numbers, to one dtype and one shape.
#pragma once

#include <initializer_list>

#include "tensor/call.hpp"

namespace fusile {

using Operands = std::initializer_list<const Operand*>;

/// What a number is when nothing else decides: bool, int64 or float32.
DType default_dtype(Scalar number);

/// The tensors decide. A number counts only if it is of a higher kind: integer over bool, float
/// over both.
DType common_dtype(const Call& call, Operands operands);

/// The dtype itself if it is a float, else float32.
inline DType as_float(DType dtype) { return is_float(dtype) ? dtype : float32; }

/// What a composite computes in: float32 for a 16-bit float, else the dtype itself.
inline DType widened(DType dtype) { return is_half(dtype) ? float32 : dtype; }

/// Throws ValueError for an integer that does not fit.
Number number_as(const Call& call, Scalar number, DType dtype);

/// Where an op's result is, and its shape.
struct Frame {
    Device device;
    Shape shape;
};

/// Throws unless there is a tensor among the operands, and they broadcast.
Frame common_frame(const Call& call, Operands operands);

/// The operand as a tensor of this dtype that fills the frame, which it must broadcast to.
Tensor conform(const Call& call, const Operand& operand, DType dtype, const Frame& frame);

/// Throws ShapeError unless broadcasting can take `from` to exactly `to`.
void require_broadcasts_to(const Call& call, const Shape& from, const Shape& to);

}  // namespace fusile
