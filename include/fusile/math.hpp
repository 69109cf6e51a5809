// Math functions of each element. Integers give float32. docs/numerics.md has their accuracy.
#pragma once

#include <fusile/tensor.hpp>

namespace fusile {

/// These take complex numbers too.
Tensor sqrt(const Operand& x);
Tensor rsqrt(const Operand& x);
Tensor exp(const Operand& x);
Tensor exp2(const Operand& x);
Tensor expm1(const Operand& x);
Tensor log(const Operand& x);
Tensor log2(const Operand& x);
Tensor log10(const Operand& x);
Tensor log1p(const Operand& x);
Tensor sin(const Operand& x);
Tensor cos(const Operand& x);
Tensor tan(const Operand& x);
Tensor asin(const Operand& x);
Tensor acos(const Operand& x);
Tensor atan(const Operand& x);
Tensor sinh(const Operand& x);
Tensor cosh(const Operand& x);
Tensor tanh(const Operand& x);
Tensor asinh(const Operand& x);
Tensor acosh(const Operand& x);
Tensor atanh(const Operand& x);

/// By C's rules for floats. Integers stay integers: the power is exact and wraps, and a negative
/// exponent gives 0 unless the base is 1 or -1.
Tensor pow(const Operand& base, const Operand& exponent);
/// The same for integer exponents, which are never rounded to a float base's dtype.
Tensor powi(const Operand& base, const Operand& exponent);

Tensor cbrt(const Operand& x);
Tensor erf(const Operand& x);
Tensor erfc(const Operand& x);
Tensor erfinv(const Operand& x);
/// `1 / (1 + exp(-x))`.
Tensor sigmoid(const Operand& x);
Tensor degrees(const Operand& x);
Tensor radians(const Operand& x);
Tensor atan2(const Operand& y, const Operand& x);

/// Nothing overflows on the way: `sqrt(a^2 + b^2)`, its reciprocal, and `log(exp(a) + exp(b))`.
Tensor hypot(const Operand& a, const Operand& b);
Tensor rhypot(const Operand& a, const Operand& b);
Tensor logaddexp(const Operand& a, const Operand& b);

}  // namespace fusile
