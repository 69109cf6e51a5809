#pragma once

#include "kernel/dsl/expr.hpp"

namespace fusile::lower {

/// The fields of a traced float32 or float64, as unsigned integers of its width.
class FloatBits {
public:
    using Expr = lang::Expr;

    explicit FloatBits(Expr x) : dtype_(x.dtype()), bits_(bitcast(x, word())) {}

    DType word() const { return unsigned_like(dtype_); }
    int fraction_bits() const { return dtype_ == float32 ? 23 : 52; }
    int bias() const { return dtype_ == float32 ? 127 : 1023; }
    std::uint64_t sign_bit() const { return Number::lowest(signed_like(dtype_)).bits; }
    std::uint64_t bits_of(double value) const { return Number::from(value, dtype_).bits; }

    Expr bits() const { return bits_; }
    Expr sign() const { return bits_ & sign_bit(); }
    /// The bits without the sign. They order floats by magnitude, with NaN above infinity.
    Expr magnitude() const { return bits_ & (sign_bit() - 1); }
    Expr is_finite() const { return magnitude() < Number::highest(dtype_).bits; }
    Expr is_nan() const { return magnitude() > Number::highest(dtype_).bits; }

    /// The magnitude is `significand() * 2^(exponent() - bias() - fraction_bits())`, even if
    /// subnormal.
    Expr exponent() const { return maximum(magnitude() >> fraction_bits(), 1); }
    Expr significand() const { return magnitude() - ((exponent() - 1) << fraction_bits()); }

private:
    DType dtype_;
    Expr bits_;
};

}  // namespace fusile::lower
