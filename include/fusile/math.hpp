// Powers and angles of each element. The other math functions, such as `exp` and `sin`, are the
// rows of <fusile/scalar_op_list.hpp>. Integers give float32. docs/numerics.md has their accuracy.
#pragma once

#include <fusile/elementwise.hpp>

namespace fusile {

/// By C's rules for floats. Integers stay integers: the power is exact and wraps, and a negative
/// exponent gives 0 unless the base is 1 or -1.
Tensor pow(const Operand& base, const Operand& exponent);
/// The same for integer exponents, which are never rounded to a float base's dtype.
Tensor powi(const Operand& base, const Operand& exponent);

Tensor degrees(const Operand& x);
Tensor radians(const Operand& x);

}  // namespace fusile
