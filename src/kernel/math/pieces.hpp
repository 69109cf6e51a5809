// The building blocks of the math functions.
#pragma once

#include <cstdint>
#include <limits>
#include <span>

#include "kernel/math/coefficients.hpp"
#include "kernel/math/math.hpp"

namespace fusile::lang::math {

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// Where a float's highest 32 bits have its exponent. Not every CPU converts wider integers.
struct Format {
    /// Adding this to those bits doubles the float.
    constexpr std::int32_t exponent_unit() const { return 1 << fraction_bits; }

    int fraction_bits;  // among those 32
    int exponent_bias;
    int digits;  // of the whole significand
};

inline constexpr Format single_format = {23, 127, 24};
inline constexpr Format double_format = {20, 1023, 53};
inline Format format_of(Expr x) { return is_double(x) ? double_format : single_format; }

/// As an int32.
Expr highest_bits(Expr x);
/// The float of `dtype` whose other bits are 0.
Expr with_highest_bits(Expr bits, DType dtype);

inline constexpr std::uint32_t sign_bit = 1U << 31;

// These take one instruction each, where `minimum` and `maximum` take three. NaN passes through.
inline Expr at_most(Expr x, double limit) { return select(limit < x, limit, x); }
inline Expr at_least(Expr x, double limit) { return select(x < limit, limit, x); }

/// Clamps to [-1, 1], since rounding can push a result near 1 just past it.
inline Expr within_one(Expr x) { return at_most(at_least(x, -1), 1); }

/// -x where `sign` is the sign bit, and x where it is 0.
inline Expr flip_sign(Expr x, Expr sign) { return bitcast(bitcast(x, uint32) ^ sign, float32); }

/// Forces `x` to be rounded at this point, even on a device that would reassociate it with later
/// ops.
inline Expr fenced(Expr x, const Features& features) {
    return features.ieee_arithmetic ? x : apply_op(ir::Op::fence, {x});
}

/// Evaluates a polynomial by Horner's rule. The terms have the lowest power first.
Expr polynomial(Expr x, const Table& terms);
/// x + x^3 P(x^2).
Expr odd_polynomial(Expr x, const Table& terms);

/// The whole number nearest to x * factor. For either zero it is +0.
inline Expr nearest_multiple(Expr x, double factor) { return rint(fma(x, factor, 0.0F)); }
/// x - n * power * (the sum of the parts), for a power of two.
Expr subtract_multiple(Expr x, Expr n, double power, const Table& parts, const Features& features);

/// 2^n for a whole n that is the exponent of a normal number, and 0 for one less than any.
Expr power_of_two(Expr n);
/// x * 2^n through the exponent field, for a positive float32 and an int32. It flushes subnormals.
Expr scale_on_bits(Expr x, Expr n);
/// x * 2^n, for a positive x near 1 and a whole n of almost twice any exponent.
Expr scale(Expr x, Expr n, const Features& features);

/// A positive float as `(1 + fraction) * 2^exponent`, with `1 + fraction` within a factor of
/// sqrt(2) of 1. Both are finite, whatever the float is.
struct Decomposed {
    explicit Decomposed(Expr x);

    Expr exponent() const {
        return exponent_in_place * (1.0 / format_of(fraction).exponent_unit());
    }

    Expr exponent_in_place = 0;  // times `exponent_unit()`
    Expr fraction = 0;
};

}  // namespace fusile::lang::math
