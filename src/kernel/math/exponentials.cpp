#include <cmath>

#include "kernel/math/pieces.hpp"

namespace fusile::lang::math {
namespace {

// log_b(x) = n log_b(2) + log(1 + f) log_b(e), with each factor in two parts and the smallest terms
// first, so that powers of the base give whole numbers.
Expr logarithm(Expr x, std::span<const double> of_two, std::span<const double> of_e,
               const Features& features) {
    const Decomposed parts(x);
    const Expr f = fenced(parts.fraction, features);
    const Expr n = parts.exponent();
    Expr sum = fma(f, of_e[1], n * of_two[1]);
    sum = fenced(fma(f * f * polynomial(f, coefficients::log), of_e[0], sum), features);
    sum = fma(n, of_two[0], fenced(fma(f, of_e[0], sum), features));
    const Expr special = select(x == 0.0F, -infinity, select(x == infinity, x, not_a_number));
    return select(x > 0.0F && x < infinity, sum, special);
}

/// `x = r + n ln 2`, with `n` whole.
struct NearestPower {
    NearestPower(Expr x, const Features& features)
        : n(nearest_multiple(x, coefficients::inverse_ln2)) {
        const Expr r = subtract_multiple(x, n, 1, coefficients::short_ln2_parts, features);
        expm1_of_rest = fenced(fma(r * r, polynomial(r, coefficients::expm1), r), features);
    }

    Expr n;
    Expr expm1_of_rest = 0;
};

// Float64 would need a long polynomial for the range that `exp` below has, and be less accurate.
Expr float64_exp(Expr x, const Features& features) {
    constexpr double overflows = 710;
    constexpr double vanishes = -1418;  // a power of two is 0 here
    const NearestPower power(at_most(at_least(x, vanishes), overflows), features);
    return scale(power.expm1_of_rest + 1, power.n, features);
}

}  // namespace

// exp(x) = exp(r) * 2^n * 2^n, where x = r + n ln 4. One power of two could not reach both the
// largest results and the subnormal ones, and two equal powers are cheaper than two different ones.
Expr exp(Expr x, const Features& features) {
    if (is_double(x)) return float64_exp(x, features);
    constexpr float overflows = 89;
    constexpr float vanishes = -176;  // the scale is 0 here, which is faster than an underflow
    const Expr clamped = at_most(at_least(x, vanishes), overflows);
    const Expr n = nearest_multiple(clamped, coefficients::inverse_ln2 / 2);
    const Expr r = subtract_multiple(clamped, n, 2, coefficients::short_ln2_parts, features);
    const Expr reduced = fma(fma(polynomial(r, coefficients::exp), r, 1.0F), r, 1.0F);
    if (!features.ieee_arithmetic)
        return scale_on_bits(reduced, truncate(n, int32) * 2);  // a driver might square the scale
    const Expr factor = power_of_two(n);
    return reduced * factor * factor;
}

Expr exp2(Expr x, const Features& features) {
    const int bias = format_of(x).exponent_bias;
    const Expr clamped = at_most(at_least(x, 4 - 2 * bias), bias + 2);
    const Expr n = rint(clamped);
    const Expr f = fenced(clamped - n, features);
    const Expr reduced = fma(fma(polynomial(f, coefficients::exp2), f, coefficients::ln2), f, 1.0F);
    return select(isnan(x), x, scale(reduced, n, features));
}

// expm1(x) = 2^n expm1(r) + (2^n - 1), where x = r + n ln 2. It is computed at half its size,
// because n reaches one past the largest exponent.
Expr expm1(Expr x, const Features& features) {
    const double overflows = is_double(x) ? 0x1.62e42fefa39fp+9 : 0x1.62e43p+6;
    const auto [n, reduced] = NearestPower(at_least(x, is_double(x) ? -40 : -20), features);
    const Expr half = power_of_two(n - 1.0F);
    const Expr whole = fenced(fma(half, reduced, fenced(half - 0.5F, features)), features) * 2.0F;
    const Expr number = select(x < overflows, select(n == 0.0F, reduced, whole), infinity);
    return select(abs(x) > 0.0F, number, x);
}

// log(x) = log(1 + f) + n ln 2, where x = (1 + f) 2^n.
Expr log(Expr x, const Features& features) {
    const Decomposed parts(x);
    const Expr f = parts.fraction;
    const Expr square = f * f;
    const Expr reduced = fma(square, polynomial(f, coefficients::log), f);

    // `reduced` is always finite, so special values can enter through n, beside the polynomial.
    Expr n = parts.exponent_in_place;
    if (features.ieee_arithmetic) {
        n = select(x < infinity, n, x);
        n = select(x < 0.0F, not_a_number, n);
        n = select(x == 0.0F, -infinity, n);
    }
    return fma(n, coefficients::ln2 / format_of(x).exponent_unit(), reduced);
}

Expr log2(Expr x, const Features& features) {
    return logarithm(x, std::array{1.0, 0.0}, coefficients::log2_e_parts.like(x), features);
}

Expr log10(Expr x, const Features& features) {
    return logarithm(x, coefficients::log10_2_parts.like(x), coefficients::log10_e_parts.like(x),
                     features);
}

// The rounding error of 1 + x is added back, times the derivative of the logarithm.
Expr log1p(Expr x, const Features& features) {
    const Expr sum = fenced(x + 1.0F, features);
    const Expr lost = x - fenced(sum - 1.0F, features);
    const Expr rough = lang::log(select(isfinite(x), sum, x));
    const double whole = std::ldexp(1, format_of(x).digits);
    return select(abs(x) < 1 / whole, x, select(x > -1.0F && x < whole, rough + lost / sum, rough));
}

// The addition theorem, where x = r + n ln(2) / 2 and tanh(n ln(2) / 2) = (2^n - 1) / (2^n + 1).
// It holds for either sign, nothing cancels near 0, and the numerator never passes the denominator.
Expr tanh(Expr x, const Features& features) {
    // Here 2^n - 1 and 2^n + 1 are the same float, so the result is 1.
    const double saturates = is_double(x) ? 20 : 10;
    const Expr clamped = at_most(at_least(x, -saturates), saturates);
    const Expr n = nearest_multiple(clamped, 2 * coefficients::inverse_ln2);
    const Expr r = fma(n, -coefficients::ln2 / 2, clamped);
    const Expr reduced = odd_polynomial(r, coefficients::tanh);
    const Expr power = power_of_two(n);
    const Expr above = power + 1.0F;
    const Expr below = -(1.0F - power);  // -0 where n is 0, which keeps the sign of a zero
    const Expr numerator = fma(above, reduced, below);
    const Expr ratio = numerator / fma(below, reduced, above);
    return features.ieee_arithmetic ? ratio : within_one(ratio);
}

}  // namespace fusile::lang::math
