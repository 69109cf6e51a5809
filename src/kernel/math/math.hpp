// The math functions of float32 and float64, written in the kernel language. They inline into CPU
// loops, and replace a device's own function wherever that is missing or inaccurate. Special values
// follow C99 Annex F.
//
// Each reduces its argument to a short range, evaluates a polynomial there and undoes the
// reduction. They are the inner loops of most kernels, so every instruction counts.
//
// Those of float32 must serve every device: no wider type appears, and nothing is rounded by adding
// a large number and taking it away again, which a driver may simplify to nothing. Those of float64
// need IEEE arithmetic.
#pragma once

#include "base/types/target.hpp"
#include "kernel/dsl/control.hpp"

namespace fusile::lang::math {

// These commonest ones rely on IEEE arithmetic for their special values, and without it are right
// only for finite arguments. In float64, or with `float32_math_calls`, sin, cos and tan call the
// device's library for large arguments.
Expr exp(Expr x, const Features& features);
Expr log(Expr x, const Features& features);
Expr sin(Expr x, const Features& features);
Expr cos(Expr x, const Features& features);
Expr tanh(Expr x, const Features& features);
Expr erf(Expr x, const Features& features);

// The others choose their special values by comparisons, and may use the ops above.
Expr exp2(Expr x, const Features& features);
Expr expm1(Expr x, const Features& features);
Expr log2(Expr x, const Features& features);
Expr log10(Expr x, const Features& features);
Expr log1p(Expr x, const Features& features);
Expr cbrt(Expr x, const Features& features);
Expr pow(Expr x, Expr y, const Features& features);
Expr tan(Expr x, const Features& features);
Expr asin(Expr x, const Features& features);
Expr acos(Expr x, const Features& features);
Expr atan(Expr x, const Features& features);
Expr atan2(Expr y, Expr x, const Features& features);
Expr erfc(Expr x, const Features& features);
Expr erfinv(Expr x, const Features& features);

}  // namespace fusile::lang::math
