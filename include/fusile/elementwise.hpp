// Ops on each element. Operands broadcast and promote; a number takes the tensor's dtype where its
// kind allows. Each op rounds to its dtype, fused or not. docs/numerics.md has the details.
#pragma once

#include <fusile/scalar_op_list.hpp>
#include <fusile/tensor.hpp>

namespace fusile {

// `add`, `minimum`, `floor`, `less`, `exp` and the other rows of <fusile/scalar_op_list.hpp>.
#define FUSILE_OPERANDS_1 const Operand& x
#define FUSILE_OPERANDS_2 const Operand &a, const Operand &b
#define FUSILE_OPERANDS_3 const Operand &a, const Operand &b, const Operand &c
#define FUSILE_DECLARE(name, arity, ...) Tensor name(FUSILE_OPERANDS_##arity);
FUSILE_SCALAR_OP_LIST(FUSILE_DECLARE)
#undef FUSILE_DECLARE

/// Converts each element. Float to integer truncates and saturates, and NaN gives 0. Complex to
/// real throws: take `real` or `abs` first.
Tensor astype(const Operand& x, DType dtype);
/// The same bits as an integer or a float of the same width.
Tensor bitcast(const Operand& x, DType dtype);

/// `if_true` where `condition` is non-zero, else `if_false`.
Tensor where(const Operand& condition, const Operand& if_true, const Operand& if_false);

Tensor positive(const Operand& x);
Tensor abs(const Operand& x);
Tensor square(const Operand& x);
Tensor reciprocal(const Operand& x);
/// `minimum(maximum(x, low), high)`.
Tensor clip(const Operand& x, const Operand& low, const Operand& high);
/// The same as `rint`.
Tensor round(const Operand& x);

/// From parts of float32 or float64.
Tensor complex(const Operand& real, const Operand& imag);
/// These take real numbers too.
Tensor real(const Operand& x);
Tensor imag(const Operand& x);
Tensor conj(const Operand& x);

/// Comparisons and tests give bool.
Tensor greater(const Operand& a, const Operand& b);
Tensor greater_equal(const Operand& a, const Operand& b);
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
