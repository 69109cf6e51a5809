// Ops on each element. Operands broadcast and promote; a number takes the tensor's dtype where its
// kind allows. Each op rounds to its dtype, fused or not. docs/numerics.md has the details.
#pragma once

#include <fusile/tensor.hpp>

namespace fusile {

/// Converts each element. Float to integer truncates and saturates, and NaN gives 0. Complex to
/// real throws: take `real` or `abs` first.
Tensor astype(const Operand& x, DType dtype);
/// The same bits as an integer or a float of the same width.
Tensor bitcast(const Operand& x, DType dtype);

/// `if_true` where `condition` is non-zero, else `if_false`.
Tensor where(const Operand& condition, const Operand& if_true, const Operand& if_false);

/// Integer arithmetic wraps.
Tensor add(const Operand& a, const Operand& b);
Tensor subtract(const Operand& a, const Operand& b);
Tensor multiply(const Operand& a, const Operand& b);
Tensor negative(const Operand& x);
Tensor positive(const Operand& x);
Tensor abs(const Operand& x);
Tensor square(const Operand& x);
/// `a * b + c`, rounded once. Integers give float32.
Tensor fma(const Operand& a, const Operand& b, const Operand& c);
/// The upper half of two integers' full product.
Tensor mul_hi(const Operand& a, const Operand& b);

/// -1, 0 or 1, and NaN for NaN. Of a complex number, its direction.
Tensor sign(const Operand& x);
Tensor signbit(const Operand& x);
/// The size of `a` with the sign of `b`.
Tensor copysign(const Operand& a, const Operand& b);
/// The float after `a`, going towards `b`.
Tensor nextafter(const Operand& a, const Operand& b);

/// From parts of float32 or float64.
Tensor complex(const Operand& real, const Operand& imag);
/// These take real numbers too.
Tensor real(const Operand& x);
Tensor imag(const Operand& x);
Tensor conj(const Operand& x);

/// True division. Integers give float32.
Tensor divide(const Operand& a, const Operand& b);
Tensor reciprocal(const Operand& x);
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
Tensor relu(const Operand& x);
/// `minimum(maximum(x, low), high)`.
Tensor clip(const Operand& x, const Operand& low, const Operand& high);
/// NaN is dropped.
Tensor fmin(const Operand& a, const Operand& b);
Tensor fmax(const Operand& a, const Operand& b);

/// To a whole number of the same dtype. `round` and `rint` take halves to even.
Tensor floor(const Operand& x);
Tensor ceil(const Operand& x);
Tensor trunc(const Operand& x);
Tensor round(const Operand& x);
Tensor rint(const Operand& x);
Tensor round_away(const Operand& x);

/// Comparisons and tests give bool.
Tensor equal(const Operand& a, const Operand& b);
Tensor not_equal(const Operand& a, const Operand& b);
Tensor less(const Operand& a, const Operand& b);
Tensor less_equal(const Operand& a, const Operand& b);
Tensor greater(const Operand& a, const Operand& b);
Tensor greater_equal(const Operand& a, const Operand& b);
Tensor isnan(const Operand& x);
Tensor isinf(const Operand& x);
Tensor isfinite(const Operand& x);

/// Any non-zero value is true.
Tensor logical_and(const Operand& a, const Operand& b);
Tensor logical_or(const Operand& a, const Operand& b);
Tensor logical_xor(const Operand& a, const Operand& b);
Tensor logical_not(const Operand& x);

/// On integers and bool.
Tensor bitwise_and(const Operand& a, const Operand& b);
Tensor bitwise_or(const Operand& a, const Operand& b);
Tensor bitwise_xor(const Operand& a, const Operand& b);
Tensor bitwise_invert(const Operand& x);
/// A count that is negative, or not below the width, shifts everything out.
Tensor bitwise_left_shift(const Operand& x, const Operand& count);
Tensor bitwise_right_shift(const Operand& x, const Operand& count);
/// Of an integer's two's complement, in its own dtype.
Tensor popcount(const Operand& x);
Tensor count_leading_zeros(const Operand& x);
Tensor count_trailing_zeros(const Operand& x);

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
Tensor operator&(const Operand& a, const Operand& b);
Tensor operator|(const Operand& a, const Operand& b);
Tensor operator^(const Operand& a, const Operand& b);
Tensor operator<<(const Operand& a, const Operand& b);
Tensor operator>>(const Operand& a, const Operand& b);
Tensor operator~(const Operand& x);

/// `a += b` is `a = a + b`: copies of `a` keep the old values.
Tensor& operator+=(Tensor& a, const Operand& b);
Tensor& operator-=(Tensor& a, const Operand& b);
Tensor& operator*=(Tensor& a, const Operand& b);
Tensor& operator/=(Tensor& a, const Operand& b);
Tensor& operator%=(Tensor& a, const Operand& b);
Tensor& operator&=(Tensor& a, const Operand& b);
Tensor& operator|=(Tensor& a, const Operand& b);
Tensor& operator^=(Tensor& a, const Operand& b);
Tensor& operator<<=(Tensor& a, const Operand& b);
Tensor& operator>>=(Tensor& a, const Operand& b);

}  // namespace fusile
