// Ops whose every element is one formula in the kernel language.
#pragma once

#include "api/promotion.hpp"
#include "kernel/dsl/expr.hpp"
#include "ops/composite.hpp"

namespace fusile {

/// Any loop in it must end within some thousands of passes, whatever the operands.
using Formula = lang::Expr (*)(std::span<const lang::Expr> x);

/// Applies it to the operands, which have one shape. The target is that of a decomposition.
Tensor map_formula(const Call& call, Formula formula, std::span<const Tensor> operands,
                   const Target* target = nullptr);

/// The same, as a composite's decomposition.
template <Formula formula>
Tensor by_formula(const Application& x) {
    return map_formula(x.call, formula, x.operands, x.target);
}

/// The type of the last operand, which is of 32- or 64-bit floats. Throws unless the first operands
/// have the dtypes `leading`, the others that one, and all one shape.
graph::TensorType type_of_formula(const Application& x, std::initializer_list<DType> leading);

}  // namespace fusile
