// Special functions of real numbers, as in SciPy. They fuse as any elementwise op does, and have
// derivatives by every operand. An operand outside a function's domain gives NaN.
#pragma once

#include <fusile/tensor.hpp>

namespace fusile {

/// The logarithm of the gamma function's magnitude, and its derivative.
Tensor lgamma(const Operand& x);
Tensor digamma(const Operand& x);

/// The regularised lower and upper incomplete gamma functions, whose sum is 1.
Tensor gammainc(const Operand& a, const Operand& x);
Tensor gammaincc(const Operand& a, const Operand& x);
/// The regularised incomplete beta function.
Tensor betainc(const Operand& a, const Operand& b, const Operand& x);

/// The standard normal distribution function, and its inverse.
Tensor ndtr(const Operand& x);
Tensor ndtri(const Operand& p);

/// The modified Bessel functions of the first kind.
Tensor i0(const Operand& x);
Tensor i1(const Operand& x);
/// The same times `exp(-abs(x))`, which does not overflow.
Tensor i0e(const Operand& x);
Tensor i1e(const Operand& x);

}  // namespace fusile
