// What the ops on batches of matrices share.

#pragma once

#include <fusile/elementwise.hpp>
#include <fusile/views.hpp>

#include "core/error.hpp"
#include "tensor/promotion.hpp"

namespace fusile {

inline const Tensor& square_matrices(const Call& call, const Operand& a) {
    const Tensor& matrices = a.tensor(call.op());
    require_ndim(call, matrices, 2);
    if (matrices.shape(-1) != matrices.shape(-2))
        fail<ShapeError>("{}: the matrices of shape {} are not square", call.op(),
                         format_shape(matrices.shape()));
    return matrices;
}

inline Tensor adjoint(const Tensor& matrices) { return conj(matrix_transpose(matrices)); }

}  // namespace fusile
