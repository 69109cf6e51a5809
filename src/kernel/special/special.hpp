// The special functions, in the kernel language. Their derivatives are those of their formulas, so
// each branch is smooth up to its ends.
#pragma once

#include "kernel/dsl/expr.hpp"

namespace fusile::lang::special {

Expr lgamma(Expr x);
/// `lgamma(1 + x)`, for `x` from 0 to 1.
Expr lgamma1p(Expr x);
Expr digamma(Expr x);
/// What Stirling's formula leaves of `lgamma(x)`, for a positive `x`.
Expr stirling_error(Expr x);
/// `mean - count + count * log(count / mean)`, given also `mean - count`. It does not cancel where
/// the two are close (Loader, 2000).
Expr deviance(Expr count, Expr mean, Expr difference);

Expr gammainc(Expr a, Expr x);
Expr gammaincc(Expr a, Expr x);
Expr betainc(Expr a, Expr b, Expr x);

Expr ndtr(Expr x);
Expr ndtri(Expr p);
/// The logarithm of the normal distribution's upper tail, from an `x` of 0 on.
Expr log_of_tail(Expr x);
/// Its inverse, for tails of up to a thousandth.
Expr tail_with_log(Expr logarithm);

/// The modified Bessel function of order 0 or 1, perhaps times `exp(-|x|)`.
Expr bessel_i(int order, Expr x, bool is_scaled);

}  // namespace fusile::lang::special
