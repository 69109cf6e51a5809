// Type promotion and broadcasting of an op's operands, both tensors and numbers.
#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "api/call.hpp"

namespace fusile {

/// An op's operands, from a braced list or a vector.
struct Operands : std::span<const Operand* const> {
    Operands(const std::initializer_list<const Operand*>& list) : span(list.begin(), list.size()) {}
    Operands(const std::vector<const Operand*>& list) : span(list) {}
};

/// The dtype that a number has when nothing else decides: bool, int64, the default float or its
/// complex.
DType default_dtype(DType kind);
inline DType default_dtype(Scalar number) { return default_dtype(number.dtype()); }

/// Calls `result_type`, and names the op in its error.
DType promote(const Call& call, DType a, DType b);

/// The tensors decide the dtype. A number counts only if it is of a higher kind, in the order bool,
/// integer, float, complex.
DType common_dtype(const Call& call, Operands operands);

/// The dtype itself if it is a float or complex, else the default float.
inline DType as_float(DType dtype) { return is_inexact(dtype) ? dtype : default_float(); }

/// Whether an integer dtype holds the size at every value of its symbols.
bool always_fits(const Dim& size, DType dtype);

/// Throws ValueError for an integer that does not fit.
Number number_as(const Call& call, Scalar number, DType dtype);

/// The device and the shape of an op's result.
struct Frame {
    Device device;
    Dims shape;
};

Tensor number_everywhere(const Call& call, Scalar number, DType dtype, const Frame& frame);

/// Throws unless there is a tensor among the operands, and they broadcast.
Frame common_frame(const Call& call, Operands operands);

/// The operand as a tensor of this dtype that fills the frame, which it must broadcast to.
Tensor conform(const Call& call, const Operand& operand, DType dtype, const Frame& frame);

/// Converts values that will be written into `x` to its dtype and to this shape. Throws if they
/// need a wider dtype.
Tensor as_update_of(const Call& call, const Tensor& x, const Operand& values, const Dims& shape);

/// Throws TypeError unless the dtype is of the domain.
void require_kind(const Call& call, ir::Domain domain, DType dtype);
/// Throws ShapeError unless `x` has this many axes. `most` is either `least` or left at its
/// default.
void require_ndim(const Call& call, const Tensor& x, int least, int most = max_ndim);

/// Throws ShapeError unless broadcasting can take `from` to exactly `to`.
void require_broadcasts_to(const Call& call, const Dims& from, const Dims& to);

}  // namespace fusile
