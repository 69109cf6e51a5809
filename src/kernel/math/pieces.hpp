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

inline constexpr int fraction_bits = 23;
inline constexpr int exponent_bias = 127;
/// Adding this to a float's bits doubles the float.
inline constexpr std::int32_t exponent_unit = 1 << fraction_bits;
inline constexpr std::uint32_t sign_bit = 1U << 31;

// These take one instruction each, where `minimum` and `maximum` take three. NaN passes through.
inline Expr at_most(Expr x, float limit) { return select(limit < x, limit, x); }
inline Expr at_least(Expr x, float limit) { return select(x < limit, limit, x); }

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
Expr polynomial(Expr x, std::span<const float> terms);
/// x + x^3 P(x^2).
Expr odd_polynomial(Expr x, std::span<const float> terms);

/// The whole number nearest to x * factor. For either zero it is +0.
inline Expr nearest_multiple(Expr x, float factor) { return rint(fma(x, factor, 0.0F)); }
/// x - n * (the sum of the parts).
Expr subtract_multiple(Expr x, Expr n, std::span<const float> parts, const Features& features);

/// 2^n for a whole n from -126 to 127, and 0 for -127.
Expr power_of_two(Expr n);
/// x * 2^n through the exponent field, for a positive x and an int32 n. Subnormals are flushed.
Expr scale_on_bits(Expr x, Expr n);
/// x * 2^n, for a positive x near 1 and a whole n from -250 to 250.
Expr scale(Expr x, Expr n, const Features& features);

/// A positive float as `(1 + fraction) * 2^exponent`, with `1 + fraction` within a factor of
/// sqrt(2) of 1. Both are finite, whatever the float is.
struct Decomposed {
    explicit Decomposed(Expr x);

    Expr exponent() const { return exponent_in_place * (1.0F / exponent_unit); }

    Expr exponent_in_place = 0;  // times `exponent_unit`
    Expr fraction = 0;
};

}  // namespace fusile::lang::math
