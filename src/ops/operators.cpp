#include <fusile/elementwise.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"

namespace fusile {

Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
Tensor operator%(const Operand& a, const Operand& b) { return fmod(a, b); }
Tensor operator-(const Operand& x) { return negative(x); }

Tensor operator/(const Operand& a, const Operand& b) {
    if (const DType dtype = common_dtype(Call("divide", a), {&a, &b}); !is_inexact(dtype)) {
        fail<TypeError>(
            "`/` on {} operands would truncate in C++ and give floats in NumPy; "
            "say which you mean with divide, floor_divide or quotient",
            dtype);
    }
    return divide(a, b);
}

Tensor operator==(const Operand& a, const Operand& b) { return equal(a, b); }
Tensor operator!=(const Operand& a, const Operand& b) { return not_equal(a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return less(a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return less_equal(a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return greater(a, b); }
Tensor operator>=(const Operand& a, const Operand& b) { return greater_equal(a, b); }
Tensor operator&&(const Operand& a, const Operand& b) { return logical_and(a, b); }
Tensor operator||(const Operand& a, const Operand& b) { return logical_or(a, b); }
Tensor operator!(const Operand& x) { return logical_not(x); }
Tensor operator&(const Operand& a, const Operand& b) { return bitwise_and(a, b); }
Tensor operator|(const Operand& a, const Operand& b) { return bitwise_or(a, b); }
Tensor operator^(const Operand& a, const Operand& b) { return bitwise_xor(a, b); }
Tensor operator<<(const Operand& a, const Operand& b) { return bitwise_left_shift(a, b); }
Tensor operator>>(const Operand& a, const Operand& b) { return bitwise_right_shift(a, b); }
Tensor operator~(const Operand& x) { return bitwise_invert(x); }

Tensor& operator+=(Tensor& a, const Operand& b) { return a = Operand(a, b.site()) + b; }
Tensor& operator-=(Tensor& a, const Operand& b) { return a = Operand(a, b.site()) - b; }
Tensor& operator*=(Tensor& a, const Operand& b) { return a = Operand(a, b.site()) * b; }
Tensor& operator/=(Tensor& a, const Operand& b) { return a = Operand(a, b.site()) / b; }
Tensor& operator%=(Tensor& a, const Operand& b) { return a = Operand(a, b.site()) % b; }
Tensor& operator&=(Tensor& a, const Operand& b) { return a = Operand(a, b.site()) & b; }
Tensor& operator|=(Tensor& a, const Operand& b) { return a = Operand(a, b.site()) | b; }
Tensor& operator^=(Tensor& a, const Operand& b) { return a = Operand(a, b.site()) ^ b; }
Tensor& operator<<=(Tensor& a, const Operand& b) { return a = Operand(a, b.site()) << b; }
Tensor& operator>>=(Tensor& a, const Operand& b) { return a = Operand(a, b.site()) >> b; }

}  // namespace fusile
