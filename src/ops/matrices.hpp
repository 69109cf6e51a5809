// What the ops on batches of matrices share.

#pragma once

#include <vector>

#include <fusile/elementwise.hpp>
#include <fusile/factorisations.hpp>
#include <fusile/views.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "ops/composite.hpp"
#include "ops/table/fields.hpp"

namespace fusile {

FUSILE_FIELDS(RankOptions, rtol)

inline const Tensor& square_matrices(const Call& call, const Tensor& matrices) {
    require_ndim(call, matrices, 2);
    if (matrices.dim(-1) != matrices.dim(-2))
        fail<ShapeError>("{}: the matrices of shape {} are not square", call.op(),
                         format_shape(matrices.dims()));
    return matrices;
}

inline const Tensor& square_matrices(const Call& call, const Operand& a) {
    return square_matrices(call, a.tensor(call.op()));
}

/// The type of a composite's operand: matrices of 32- or 64-bit floats, or of complex numbers.
inline graph::TensorType wide_matrices(const Call& call, const Tensor& x) {
    require_ndim(call, x, 2);
    require_dtype(call, x, widened(as_float(x.dtype())));
    return {x.dtype(), x.dims()};
}

inline Tensor adjoint(const Tensor& matrices) { return conj(matrix_transpose(matrices)); }

/// The ops on Hermitian matrices read one triangle, but take this part of a tangent. Their
/// gradients are then Hermitian, so that a step along one leaves a matrix so.
inline Tensor hermitian_part(const Tensor& matrices) {
    return (matrices + adjoint(matrices)) * 0.5;
}

/// A batch of small matrices, as a tensor for each row and column.
using Entries = std::vector<std::vector<Tensor>>;

inline Entries entries_of(const Tensor& matrices) {
    Entries entries;
    for (const Tensor& row : unstack(matrices, -2)) entries.push_back(unstack(row, -1));
    return entries;
}

}  // namespace fusile
