// Traced scalars, whose dtype is chosen at run time. An op on them appends to the current kernel.
#pragma once

#include <initializer_list>
#include <limits>
#include <span>
#include <variant>

#include <fusile/scalar.hpp>

#include "kernel/ir/kernel.hpp"

namespace fusile::lang {

/// An immutable value of the kernel, or a C++ number, which takes the dtype of the other operand.
/// Operands must agree in dtype, since nothing is promoted.
class Expr {
public:
    template <RealElement T>
    Expr(T number) : state_(Scalar(number)) {}
    static Expr of(ir::Id id) { return Expr(State(id)); }

    bool is_number() const { return std::holds_alternative<Scalar>(state_); }
    /// Converts a number to a constant of `dtype`. A traced value must already have that dtype.
    Expr as(DType dtype) const;

    /// These two are valid only for a traced value.
    ir::Id id() const;
    DType dtype() const;

private:
    using State = std::variant<ir::Id, Scalar>;
    explicit Expr(State state) : state_(state) {}

    State state_;
};

inline bool is_double(Expr x) { return x.dtype() == float64; }

/// Appends an instruction and returns its value.
Expr emit(ir::Instruction instruction);

Expr constant(Number value);
inline Expr constant(Scalar value, DType dtype) { return constant(Number::from(value, dtype)); }

/// Applies any op but a conversion.
Expr apply_op(ir::Op op, std::span<const Expr> operands);
inline Expr apply_op(ir::Op op, std::initializer_list<Expr> operands) {
    return apply_op(op, std::span(operands.begin(), operands.size()));
}

/// Applies any op, given the dtype of its result.
Expr apply_op(ir::Op op, std::span<const Expr> operands, DType result);

Expr cast(Expr x, DType dtype);
Expr bitcast(Expr x, DType dtype);
/// Converts a float to its whole part in one instruction. Unlike `cast`, it does not saturate.
Expr truncate(Expr x, DType dtype);

inline Expr operator+(Expr a, Expr b) { return apply_op(ir::Op::add, {a, b}); }
inline Expr operator-(Expr a, Expr b) { return apply_op(ir::Op::subtract, {a, b}); }
inline Expr operator*(Expr a, Expr b) { return apply_op(ir::Op::multiply, {a, b}); }
/// Integer division truncates, as in C++.
Expr operator/(Expr a, Expr b);
inline Expr operator%(Expr a, Expr b) { return apply_op(ir::Op::fmod, {a, b}); }
inline Expr operator-(Expr x) { return apply_op(ir::Op::negative, {x}); }

inline Expr operator&(Expr a, Expr b) { return apply_op(ir::Op::bit_and, {a, b}); }
inline Expr operator|(Expr a, Expr b) { return apply_op(ir::Op::bit_or, {a, b}); }
inline Expr operator^(Expr a, Expr b) { return apply_op(ir::Op::bit_xor, {a, b}); }
inline Expr operator~(Expr x) { return apply_op(ir::Op::bit_not, {x}); }
inline Expr operator<<(Expr a, Expr b) { return apply_op(ir::Op::shift_left, {a, b}); }
inline Expr operator>>(Expr a, Expr b) { return apply_op(ir::Op::shift_right, {a, b}); }

/// These take bool values, and always compute both sides.
inline Expr operator&&(Expr a, Expr b) { return a.as(bool_) & b; }
inline Expr operator||(Expr a, Expr b) { return a.as(bool_) | b; }
inline Expr operator!(Expr x) { return ~x.as(bool_); }

inline Expr operator==(Expr a, Expr b) { return apply_op(ir::Op::equal, {a, b}); }
inline Expr operator!=(Expr a, Expr b) { return apply_op(ir::Op::not_equal, {a, b}); }
inline Expr operator<(Expr a, Expr b) { return apply_op(ir::Op::less, {a, b}); }
inline Expr operator<=(Expr a, Expr b) { return apply_op(ir::Op::less_equal, {a, b}); }
inline Expr operator>(Expr a, Expr b) { return b < a; }
inline Expr operator>=(Expr a, Expr b) { return b <= a; }

/// One of `a` and `b` must be traced, to give the dtype.
inline Expr select(Expr condition, Expr a, Expr b) {
    return apply_op(ir::Op::select, {condition, a, b});
}
inline Expr fma(Expr a, Expr b, Expr c) { return apply_op(ir::Op::fma, {a, b, c}); }
inline Expr mul_hi(Expr a, Expr b) { return apply_op(ir::Op::mul_hi, {a, b}); }
inline Expr minimum(Expr a, Expr b) { return apply_op(ir::Op::minimum, {a, b}); }
inline Expr maximum(Expr a, Expr b) { return apply_op(ir::Op::maximum, {a, b}); }
inline Expr copysign(Expr a, Expr b) { return apply_op(ir::Op::copysign, {a, b}); }
inline Expr abs(Expr x) { return apply_op(ir::Op::abs, {x}); }
inline Expr floor(Expr x) { return apply_op(ir::Op::floor, {x}); }
inline Expr rint(Expr x) { return apply_op(ir::Op::rint, {x}); }
inline Expr sqrt(Expr x) { return apply_op(ir::Op::sqrt, {x}); }
inline Expr isnan(Expr x) { return apply_op(ir::Op::isnan, {x}); }
inline Expr isinf(Expr x) { return abs(x) == std::numeric_limits<double>::infinity(); }
inline Expr isfinite(Expr x) { return abs(x) < std::numeric_limits<double>::infinity(); }
inline Expr signbit(Expr x) { return bitcast(x, signed_like(x.dtype())) < 0; }

inline Expr exp(Expr x) { return apply_op(ir::Op::exp, {x}); }
inline Expr expm1(Expr x) { return apply_op(ir::Op::expm1, {x}); }
inline Expr log(Expr x) { return apply_op(ir::Op::log, {x}); }
inline Expr log1p(Expr x) { return apply_op(ir::Op::log1p, {x}); }
inline Expr sin(Expr x) { return apply_op(ir::Op::sin, {x}); }
inline Expr cos(Expr x) { return apply_op(ir::Op::cos, {x}); }
inline Expr tan(Expr x) { return apply_op(ir::Op::tan, {x}); }
inline Expr sinh(Expr x) { return apply_op(ir::Op::sinh, {x}); }
inline Expr cosh(Expr x) { return apply_op(ir::Op::cosh, {x}); }
inline Expr asinh(Expr x) { return apply_op(ir::Op::asinh, {x}); }
inline Expr erf(Expr x) { return apply_op(ir::Op::erf, {x}); }
inline Expr erfc(Expr x) { return apply_op(ir::Op::erfc, {x}); }
inline Expr atan2(Expr a, Expr b) { return apply_op(ir::Op::atan2, {a, b}); }
inline Expr hypot(Expr a, Expr b) { return apply_op(ir::Op::hypot, {a, b}); }

}  // namespace fusile::lang
