// Each function reduces its argument to a short range, evaluates a polynomial there and undoes the
// reduction. They are the inner loops of most kernels, so every instruction counts.
//
// They must serve every device: only float32 and 32-bit integers appear, and nothing is rounded by
// adding a large number and taking it away again, which a driver may simplify to nothing.
#include "lang/math.hpp"

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "lang/math_coefficients.hpp"

namespace fusile::lang::math {
namespace {

using Limits = std::numeric_limits<float>;

constexpr int fraction_bits = 23;
constexpr int exponent_bias = 127;
constexpr std::int32_t exponent_unit = 1 << fraction_bits;  // added to a float's bits, doubles it
constexpr std::uint32_t sign_bit = 1U << 31;

// One instruction each, where `minimum` and `maximum` take three. NaN passes through.
Expr at_most(Expr x, float limit) { return select(limit < x, limit, x); }
Expr at_least(Expr x, float limit) { return select(x < limit, limit, x); }

/// By Horner's rule, lowest power first.
Expr polynomial(Expr x, std::span<const float> terms) {
    Expr sum = terms.back();
    for (std::size_t i = terms.size() - 1; i-- > 0;) sum = fma(sum, x, terms[i]);
    return sum;
}

/// x + x^3 P(x^2).
Expr odd_polynomial(Expr x, std::span<const float> terms) {
    const Expr square = x * x;
    const Expr excess = fma(square, polynomial(square, terms), 0.0F);  // never -0, so -0 stays -0
    return fma(x, excess, x);
}

/// The whole number nearest to x * factor. For either zero it is +0.
Expr nearest_multiple(Expr x, float factor) { return rint(fma(x, factor, 0.0F)); }

/// 2^n for a whole n from -126 to 127, and 0 for -127.
Expr power_of_two(Expr n) {
    return bitcast(truncate(fma(n, exponent_unit, exponent_bias * exponent_unit), int32), float32);
}

/// x - n * (the sum of the parts).
Expr subtract_multiple(Expr x, Expr n, std::span<const float> parts, const Features& features) {
    for (const float part : parts) {
        x = fma(n, -part, x);
        if (!features.ieee_arithmetic)
            x = apply_op(ir::Op::fence, {x});  // or it adds up the parts first
    }
    return x;
}

/// -x where `sign` is the sign bit, and x where it is 0.
Expr flip_sign(Expr x, Expr sign) { return bitcast(bitcast(x, uint32) ^ sign, float32); }

/// A 64-bit number.
struct Words {
    Expr high;
    Expr low;
};

/// The 96 bits of 1 / pi that matter to a float of at least 2 with these bits, highest first.
/// Earlier ones contribute whole turns, and later ones too little.
std::array<Expr, 3> inverse_pi_window(Expr bits) {
    // The window starts at the bit whose place is the low seven bits of the exponent field.
    const auto& table = coefficients::inverse_pi_words;
    const Expr skip_two_words = (bits & (64 * exponent_unit)) != 0;
    const Expr skip_one_word = (bits & (32 * exponent_unit)) != 0;
    const Expr skipped_bits = (bits >> fraction_bits) & 31;
    const Expr kept_bits = 31 - skipped_bits;  // less one, so that no shift is by 32

    const auto coarse = [&](std::size_t i) {
        return select(skip_two_words, constant(table[i + 2], uint32), table[i]);
    };
    const std::array near = {coarse(0), coarse(1), coarse(2), coarse(3), coarse(4)};
    const auto fine = [&](std::size_t i) { return select(skip_one_word, near[i + 1], near[i]); };
    const std::array words = {fine(0), fine(1), fine(2), fine(3)};
    const auto shifted = [&](std::size_t i) {
        const Expr upper = words[i] << skipped_bits;
        return upper | (words[i + 1] >> 1 >> kept_bits);
    };
    return {shifted(0), shifted(1), shifted(2)};
}

/// The magnitude of a float of at least 2 as an angle, in 2^-64 of a turn. No float is closer than
/// 2^-32 of a turn to a zero of sin or cos, so over 24 bits of the distance are right.
Words turns(Expr bits) {
    const Expr significand = (bits & (exponent_unit - 1)) | exponent_unit;
    const auto [first, second, third] = inverse_pi_window(bits);
    const Expr middle = significand * second;
    const Expr low = middle + mul_hi(significand, third);
    const Expr top = significand * first;
    const Expr high = top + mul_hi(significand, second);
    return {high + cast(low < middle, uint32), low};
}

enum class Wave : std::uint8_t { sine, cosine };

// Both reductions give the angle within pi / 2 of zero whose sine is the wave's value at x.

/// Cody and Waite's reduction, for as long as the multiples of `pi_parts` lose nothing.
Expr reduce_small_angle(Expr x, Wave wave, const Features& features) {
    std::span<const float> pi_parts = coefficients::short_pi_parts;
    if (features.ieee_arithmetic) pi_parts = coefficients::positive_pi_parts;
    // cos(x) is sin(x + pi / 2). Shifting the multiple of pi, and not x, loses nothing.
    const Expr half_turns = wave == Wave::sine ? nearest_multiple(x, coefficients::inverse_pi)
                                               : rint(fma(x, coefficients::inverse_pi, 0.5F));
    const Expr multiple = wave == Wave::sine ? half_turns : half_turns - 0.5F;
    const Expr angle = subtract_multiple(x, multiple, pi_parts, features);
    return flip_sign(angle, bitcast(truncate(half_turns, int32), uint32) << 31);
}

/// Payne and Hanek's reduction, for finite |x| of at least 2.
Expr reduce_large_angle(Expr x, Wave wave) {
    constexpr std::uint32_t half_turn = sign_bit;
    constexpr std::uint32_t quarter_turn = half_turn / 2;
    const Expr bits = bitcast(x, uint32);
    const auto [high, low] = turns(bits);

    // The low word is read as signed, so that an angle just below zero does not cancel.
    const Expr nearest = high + (low >> 31);
    const Expr phase = wave == Wave::sine ? nearest ^ (bits & half_turn) : nearest + quarter_turn;
    const Expr odd_half_turn = (phase + quarter_turn) & half_turn;
    const Expr units = bitcast(phase ^ odd_half_turn, int32);

    // As the sum of two floats, in 2^-32 of a turn.
    const Expr head = cast(units, float32);
    const Expr lost = cast(units - truncate(head, int32), float32);
    const Expr tail = fma(cast(bitcast(low, int32), float32), 0x1p-32F, lost);

    constexpr float unit_head = coefficients::pi_parts[0] * 0x1p-31F;
    constexpr float unit_tail = coefficients::pi_parts[1] * 0x1p-31F;
    const Expr angle = fma(head, unit_head, fma(head, unit_tail, tail * unit_head));
    return flip_sign(angle, odd_half_turn);
}

// Rounding can lift a result near 1 one step past it.
Expr within_one(Expr x) { return at_most(at_least(x, -1), 1); }

Expr wave_at(Expr x, Wave wave, const Features& features) {
    const auto sine_of = [](Expr angle) {
        return within_one(odd_polynomial(angle, coefficients::sine));
    };
    const Variable result(sine_of(reduce_small_angle(x, wave, features)));
    const Expr magnitude = abs(x);
    when(magnitude > (features.ieee_arithmetic ? coefficients::sine_fast_limit
                                               : coefficients::short_pi_limit),
         [&] {
             // The exact reduction would be most of the code, and most of a compile.
             if (features.float32_math_calls)
                 return result.set(apply_op(wave == Wave::sine ? ir::Op::sin : ir::Op::cos, {x}));
             result.set(select(magnitude <= Limits::max(), sine_of(reduce_large_angle(x, wave)),
                               Limits::quiet_NaN()));
         });
    return result.get();
}

/// x * 4^n through the exponent field, for a positive x. Subnormal results are flushed.
Expr scale_on_bits(Expr x, Expr n) {
    const Expr bits = bitcast(x, int32);
    const Expr step = truncate(n, int32) * 2;
    const Expr field = (bits >> fraction_bits) + step;
    const Expr normal =
        select(field > 2 * exponent_bias, std::bit_cast<std::int32_t>(Limits::infinity()),
               bits + step * exponent_unit);
    return bitcast(select(field > 0, normal, 0), float32);
}

}  // namespace

// exp(x) = exp(r) * 2^n * 2^n, where x = r + n ln 4. One power of two could not reach both the
// largest results and the subnormal ones, and two equal ones cost less than two unequal.
Float exp(const Float& x, const Features& features) {
    constexpr float overflows = 89;
    constexpr float vanishes = -176;  // the scale is 0 here, which is faster than an underflow
    const Expr clamped = at_most(at_least(x, vanishes), overflows);
    const Expr n = nearest_multiple(clamped, coefficients::inverse_ln2 / 2);
    const Expr r = subtract_multiple(clamped, n, coefficients::ln4_parts, features);
    const Expr reduced = fma(fma(polynomial(r, coefficients::exp), r, 1.0F), r, 1.0F);
    if (!features.ieee_arithmetic)
        return scale_on_bits(reduced, n);  // it might square the scale first
    const Expr scale = power_of_two(n);
    return reduced * scale * scale;
}

// log(x) = log(1 + f) + n ln 2, where x = (1 + f) 2^n.
Float log(const Float& x, const Features& features) {
    // A subnormal's bits, as an integer, are x * 2^149. It gets an exponent field below zero.
    constexpr std::int32_t subnormal_offset = (exponent_bias - 1 + fraction_bits) * exponent_unit;
    const Expr stored = bitcast(x, int32);
    const Expr normalised = bitcast(cast(stored, float32), int32) - subnormal_offset;
    const Expr bits = select(stored < exponent_unit, normalised, stored);

    constexpr auto lowest = std::bit_cast<std::int32_t>(coefficients::sqrt_half);
    const Expr exponent = (bits - lowest) & -exponent_unit;
    const Expr f = bitcast(bits - exponent, float32) - 1.0F;
    const Expr square = f * f;
    const Expr reduced = fma(square, polynomial(f, coefficients::log), f);

    // `reduced` is always finite, so special values can enter through n, beside the polynomial.
    Expr n = cast(exponent, float32);
    if (features.ieee_arithmetic) {
        n = select(x <= Limits::max(), n, x);
        n = select(x < 0.0F, Limits::quiet_NaN(), n);
        n = select(x == 0.0F, -Limits::infinity(), n);
    }
    return fma(n, coefficients::ln2 / exponent_unit, reduced);
}

Float sin(const Float& x, const Features& features) { return wave_at(x, Wave::sine, features); }
Float cos(const Float& x, const Features& features) { return wave_at(x, Wave::cosine, features); }

// The addition theorem, where x = r + n ln(2) / 2 and tanh(n ln(2) / 2) = (2^n - 1) / (2^n + 1).
// It holds for either sign, nothing cancels near 0, and the numerator never passes the denominator.
Float tanh(const Float& x, const Features& features) {
    constexpr float saturates = 10;  // 2^n - 1 and 2^n + 1 are the same float, so the result is 1
    const Expr clamped = at_most(at_least(x, -saturates), saturates);
    const Expr n = nearest_multiple(clamped, 2 * coefficients::inverse_ln2);
    const Expr r = fma(n, -coefficients::ln2 / 2, clamped);
    const Expr reduced = odd_polynomial(r, coefficients::tanh);
    const Expr scale = power_of_two(n);
    const Expr above = scale + 1.0F;
    const Expr below = -(1.0F - scale);  // -0 where n is 0, which keeps the sign of a zero
    const Expr numerator = fma(above, reduced, below);
    const Expr ratio = numerator / fma(below, reduced, above);
    return features.ieee_arithmetic ? ratio : within_one(ratio);
}

// The fourth root of 1 - erf(x) is tame enough for one polynomial, so no exp or division is needed.
// With v = k (1 - root), squaring the root is v - v^2 / 2k, which does not cancel near 0 and halves
// k. At k = 1, v is erf(x), and is 1 less a square: never above 1.
Float erf(const Float& x, const Features& features) {
    const Expr magnitude = at_most(abs(x), coefficients::erf_limit);
    Expr v = fma(magnitude, polynomial(magnitude, coefficients::erf), magnitude);
    for (const float k : {4.0F, 2.0F}) v = fma(v * (-0.5F / k), v, v);
    return flip_sign(features.ieee_arithmetic ? v : at_most(v, 1), bitcast(x, uint32) & sign_bit);
}

}  // namespace fusile::lang::math
