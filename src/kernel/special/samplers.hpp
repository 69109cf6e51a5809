// Draws from distributions, in the kernel language. Each element has a key of its own, from which
// it takes as many numbers as it needs.
#pragma once

#include "kernel/dsl/expr.hpp"

namespace fusile::lang::special {

/// NaN unless the shape is positive and finite.
Expr draw_gamma(Expr key, Expr shape);
/// These two give int64, and -1 for parameters that have no distribution.
Expr draw_poisson(Expr key, Expr rate);
Expr draw_binomial(Expr key, Expr trials, Expr chance);
/// NaN if the bounds are out of order.
Expr draw_truncated_normal(Expr key, Expr lower, Expr upper);

}  // namespace fusile::lang::special
