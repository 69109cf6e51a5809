// The derivatives of scalar ops and of lambdas, written in the kernel language.
#pragma once

#include <optional>
#include <span>

#include "kernel/dsl/expr.hpp"
#include "kernel/ir/function.hpp"

namespace fusile::transforms {

/// An empty optional stands for a tangent of 0.
using ScalarTangent = std::optional<lang::Expr>;

/// What the tangent of operand `place` adds to that of `result`. The rule is its own transpose, so
/// it serves cotangents too. Not for conversions, nor for `sign` of a complex number.
ScalarTangent tangent_through(ir::Op op, std::span<const lang::Expr> operands, lang::Expr result,
                              std::size_t place, lang::Expr tangent);

/// Likewise for one result of a function, which it writes out in the kernel being traced.
ScalarTangent tangent_through(const ir::Function& function, std::span<const lang::Expr> operands,
                              int result, std::size_t place, lang::Expr tangent);

}  // namespace fusile::transforms
