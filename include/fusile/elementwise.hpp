// Ops on each element. Operands broadcast and promote; a number takes the tensor's dtype where its
// kind allows. Each op rounds to its dtype, fused or not. docs/numerics.md has the details.
#pragma once

#include <fusile/tensor.hpp>

namespace fusile {

/// Converts each element. Float to integer truncates and saturates, and NaN gives 0.
Tensor astype(const Operand& x, DType dtype);

/// `if_true` where `condition` is non-zero, else `if_false`.
Tensor where(const Operand& condition, const Operand& if_true, const Operand& if_false);

/// Integer arithmetic wraps.
Tensor add(const Operand& a, const Operand& b);
Tensor subtract(const Operand& a, const Operand& b);
Tensor multiply(const Operand& a, const Operand& b);
Tensor negative(const Operand& x);
Tensor abs(const Operand& x);
Tensor square(const Operand& x);

/// True division. Integers give float32.
Tensor divide(const Operand& a, const Operand& b);
/// The floor of the quotient, and what is left, which has the divisor's sign.
/// An integer divided by 0 gives 0 in both.
Tensor floor_divide(const Operand& a, const Operand& b);
Tensor remainder(const Operand& a, const Operand& b);
/// The truncated quotient, and what is left, which has the dividend's sign.
/// An integer divided by 0 gives 0 in both.
Tensor quotient(const Operand& a, const Operand& b);
Tensor fmod(const Operand& a, const Operand& b);

/// NaN propagates.
Tensor minimum(const Operand& a, const Operand& b);
Tensor maximum(const Operand& a, const Operand& b);

/// To a whole number of the same dtype. `round` takes halves to even.
Tensor floor(const Operand& x);
Tensor ceil(const Operand& x);
Tensor trunc(const Operand& x);
Tensor round(const Operand& x);

/// Math functions. Integers give float32.
Tensor sqrt(const Operand& x);
Tensor rsqrt(const Operand& x);
Tensor exp(const Operand& x);
Tensor log(const Operand& x);
Tensor sin(const Operand& x);
Tensor cos(const Operand& x);
Tensor tanh(const Operand& x);
Tensor erf(const Operand& x);

/// Comparisons and tests give bool.
Tensor equal(const Operand& a, const Operand& b);
Tensor not_equal(const Operand& a, const Operand& b);
Tensor less(const Operand& a, const Operand& b);
Tensor less_equal(const Operand& a, const Operand& b);
Tensor greater(const Operand& a, const Operand& b);
Tensor greater_equal(const Operand& a, const Operand& b);
Tensor isnan(const Operand& x);
Tensor isinf(const Operand& x);

/// Any non-zero value is true.
Tensor logical_and(const Operand& a, const Operand& b);
Tensor logical_or(const Operand& a, const Operand& b);
Tensor logical_xor(const Operand& a, const Operand& b);
Tensor logical_not(const Operand& x);

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
/// `divide`, but it throws for two integers, where C++ and NumPy disagree.
Tensor operator/(const Operand& a, const Operand& b);
/// `fmod`, as in C++.
Tensor operator%(const Operand& a, const Operand& b);
Tensor operator-(const Operand& x);
Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
Tensor operator&&(const Operand& a, const Operand& b);
Tensor operator||(const Operand& a, const Operand& b);
Tensor operator!(const Operand& x);

/// `a += b` is `a = a + b`: copies of `a` keep the old values.
Tensor& operator+=(Tensor& a, const Operand& b);
Tensor& operator-=(Tensor& a, const Operand& b);
Tensor& operator*=(Tensor& a, const Operand& b);
Tensor& operator/=(Tensor& a, const Operand& b);

}  // namespace fusile
