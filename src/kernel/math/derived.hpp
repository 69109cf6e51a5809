// Math functions that follow from others, in float32 or float64. Like most of math.hpp, they choose
// their special values by comparisons.
#pragma once

#include "base/types/target.hpp"
#include "kernel/dsl/expr.hpp"

namespace fusile::lang::derived {

Expr sinh(Expr x);
Expr cosh(Expr x);
Expr asinh(Expr x);
Expr acosh(Expr x, const Features& features);
Expr atanh(Expr x);

Expr sigmoid(Expr x);
Expr logaddexp(Expr a, Expr b);
Expr hypot(Expr a, Expr b, const Features& features);
Expr rhypot(Expr a, Expr b, const Features& features);

}  // namespace fusile::lang::derived
