// The trigonometric functions, and their argument reduction.
#include <array>

#include "kernel/math/pieces.hpp"

namespace fusile::lang::math {
namespace {

constexpr std::int32_t exponent_unit = single_format.exponent_unit();

/// A 64-bit number.
struct Words {
    Expr high;
    Expr low;
};

/// Returns the 96 bits of 1 / pi that matter for a float of at least 2 with these bits, highest
/// first. Earlier bits contribute only whole turns, and later ones too little.
std::array<Expr, 3> inverse_pi_window(Expr bits) {
    // The window starts at the bit whose place is the low seven bits of the exponent field.
    const auto& table = coefficients::inverse_pi_words;
    const Expr skip_two_words = (bits & (64 * exponent_unit)) != 0;
    const Expr skip_one_word = (bits & (32 * exponent_unit)) != 0;
    const Expr skipped_bits = (bits >> single_format.fraction_bits) & 31;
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

enum class Sinusoid : std::uint8_t { sine, cosine };

/// The remainder of an angle, within pi / 2 of zero, after a number of half turns is subtracted.
/// For the cosine a quarter turn is added first, so that both functions are the sine of this
/// remainder.
struct ReducedAngle {
    Expr angle;
    Expr parity;  // the sign bit if that number is odd, else 0
};

/// Cody and Waite's reduction, which works while the multiples of `pi_parts` are exact.
ReducedAngle reduce_small_angle(Expr x, Sinusoid which, const Features& features) {
    const Table& pi_parts =
        features.ieee_arithmetic ? coefficients::positive_pi_parts : coefficients::short_pi_parts;
    // The cosine's quarter turn goes into the multiple of pi, since adding it to x would round.
    const Expr half_turns = which == Sinusoid::sine ? nearest_multiple(x, coefficients::inverse_pi)
                                                    : rint(fma(x, coefficients::inverse_pi, 0.5F));
    const Expr multiple = which == Sinusoid::sine ? half_turns : half_turns - 0.5F;
    return {subtract_multiple(x, multiple, 1, pi_parts, features),
            bitcast(truncate(half_turns, int32), uint32) << 31};
}

double small_angle_limit(const Features& features) {
    return features.ieee_arithmetic ? coefficients::sine_fast_limit : coefficients::short_pi_limit;
}

/// Payne and Hanek's reduction, for the bits of a float of at least 2. The sine of a negative angle
/// is that of its magnitude plus half a turn.
ReducedAngle reduce_large_angle(Expr bits, Sinusoid which) {
    constexpr std::uint32_t half_turn = sign_bit;
    constexpr std::uint32_t quarter_turn = half_turn / 2;
    const auto [high, low] = turns(bits);

    // The low word is read as signed, so that an angle just below zero does not cancel.
    const Expr nearest = high + (low >> 31);
    const Expr phase =
        which == Sinusoid::sine ? nearest ^ (bits & half_turn) : nearest + quarter_turn;
    const Expr odd_half_turn = (phase + quarter_turn) & half_turn;
    const Expr units = bitcast(phase ^ odd_half_turn, int32);

    // The angle as the sum of two floats, in units of 2^-32 of a turn.
    const Expr head = cast(units, float32);
    const Expr lost = cast(units - truncate(head, int32), float32);
    const Expr tail = fma(cast(bitcast(low, int32), float32), 0x1p-32F, lost);

    const double unit_head = coefficients::pi_parts.like(head)[0] * 0x1p-31;
    const double unit_tail = coefficients::pi_parts.like(head)[1] * 0x1p-31;
    return {fma(head, unit_head, fma(head, unit_tail, tail * unit_head)), odd_half_turn};
}

Expr sinusoid_at(Expr x, Sinusoid which, const Features& features) {
    const auto sine_of = [](const ReducedAngle& reduced) {
        return within_one(
            odd_polynomial(flip_sign(reduced.angle, reduced.parity), coefficients::sine));
    };
    const Variable result(sine_of(reduce_small_angle(x, which, features)));
    when(abs(x) > small_angle_limit(features), [&] {
        // Call the library if there is one: the exact reduction would dominate the code and compile
        // time.
        if (features.float32_math_calls)
            return result.set(which == Sinusoid::sine ? lang::sin(x) : lang::cos(x));
        result.set(select(isfinite(x), sine_of(reduce_large_angle(bitcast(x, uint32), which)),
                          not_a_number));
    });
    return result.get();
}

/// A float64 angle as whole quarter turns and a remainder. Unlike one polynomial over a half turn,
/// the two here are exact at the peaks, and the sine and the cosine of an angle share them.
struct Quadrant {
    Quadrant(Expr x, const Features& features) {
        const Expr turns = nearest_multiple(x, 2 * coefficients::inverse_pi);
        const Expr r = subtract_multiple(x, turns, 0.5, coefficients::positive_pi_parts, features);
        quarters = bitcast(turns + 0x1.8p52, uint64);
        sine = odd_polynomial(r, coefficients::sine);
        cosine = fma(r * r, polynomial(r * r, coefficients::cosine), 1);
    }

    Expr sine_after(int more_quarters) const {
        const Expr count = quarters + more_quarters;
        const Expr unturned = bitcast(select((count & 1) != 0, cosine, sine), uint64);
        return bitcast(unturned ^ (count >> 1 << 63), float64);
    }

    Expr quarters = 0;  // only its lowest bits count
    Expr sine = 0;
    Expr cosine = 0;
};

Expr unless_large(Expr x, ir::Op op, Expr inlined) {
    const Variable result(inlined);
    when(abs(x) > coefficients::float64_sine_fast_limit, [&] { result.set(apply_op(op, {x})); });
    return result.get();
}

}  // namespace

Expr sin(Expr x, const Features& features) {
    if (!is_double(x)) return sinusoid_at(x, Sinusoid::sine, features);
    return unless_large(x, ir::Op::sin, Quadrant(x, features).sine_after(0));
}

Expr cos(Expr x, const Features& features) {
    if (!is_double(x)) return sinusoid_at(x, Sinusoid::cosine, features);
    return unless_large(x, ir::Op::cos, Quadrant(x, features).sine_after(1));
}

// This reduces 2x by half turns, which reduces x by quarter turns. Each of those maps tan to -1 /
// tan.
Expr tan(Expr x, const Features& features) {
    if (is_double(x)) {
        const Quadrant angle(x, features);
        return unless_large(x, ir::Op::tan, angle.sine_after(0) / angle.sine_after(1));
    }
    const auto tangent_of = [&](const ReducedAngle& doubled) {
        const Expr reduced =
            odd_polynomial(fenced(doubled.angle * 0.5F, features), coefficients::tangent);
        return flip_sign(select(doubled.parity != 0, -1.0F / reduced, reduced),
                         bitcast(x, uint32) & sign_bit);
    };
    const Expr size = abs(x);
    const Variable result(select(
        size > 0x1p-13F, tangent_of(reduce_small_angle(size * 2.0F, Sinusoid::sine, features)), x));
    when(size > small_angle_limit(features) / 2, [&] {
        if (features.float32_math_calls) return result.set(lang::tan(x));
        const ReducedAngle doubled =
            reduce_large_angle(bitcast(size, uint32) + exponent_unit, Sinusoid::sine);
        result.set(select(size < infinity, tangent_of(doubled), not_a_number));
    });
    return result.get();
}

}  // namespace fusile::lang::math
