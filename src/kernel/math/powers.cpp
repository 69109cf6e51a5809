#include "kernel/math/twofold.hpp"

namespace fusile::lang::math {
namespace {

// A power's relative error is the absolute error of y log2(x), which reaches 128. So the logarithm
// needs eight bits more than a float has.
Twofold precise_log2(Expr x, const Features& features) {
    const TwofoldArithmetic precise(features);
    const Decomposed parts(x);
    const Expr f = settled(parts.fraction, features);
    const Twofold s = precise.quotient(f, precise.sum(2.0F, f));
    const Twofold square = precise.product(s, s);

    const auto [first, first_tail] = coefficients::log2_e_parts;
    const auto [third, third_tail] = coefficients::third_log2_e_parts;
    const Expr rest = fma(square.head + square.tail,
                          polynomial(square.head, coefficients::log2_ratio), 2 * third_tail);
    const Twofold cubic = precise.product(square, precise.sum(2 * third, settled(rest, features)));
    const Twofold series = precise.product(s, precise.sum({2 * first, 2 * first_tail}, cubic));
    return precise.sum({settled(parts.exponent(), features), 0.0F}, series);
}

// It is so nearly right before its last rounding that a power which is a float comes out exactly.
Expr precise_exp2(const Twofold& x, const Features& features) {
    const TwofoldArithmetic precise(features);
    const Expr n = rint(x.head);
    const Twofold f = precise.sum(settled(x.head - n, features), settled(x.tail, features));
    const Twofold linear =
        precise.product(f, {coefficients::ln2_parts[0], coefficients::ln2_parts[1]});
    const Twofold sum = precise.sum(1.0F, linear.head);
    const Expr small = fma(f.head * f.head, polynomial(f.head, coefficients::exp2), linear.tail);
    return scale(sum.head + settled(settled(sum.tail, features) + small, features), n, features);
}

}  // namespace

Expr pow(Expr x, Expr y, const Features& features) {
    const Expr size = abs(x);
    // Past this every power but of 1 is out of range, and below it the product cannot overflow.
    const Expr bounded = at_most(at_least(y, -0x1p40F), 0x1p40F);
    const Twofold exponent =
        TwofoldArithmetic(features).product(precise_log2(size, features), {bounded, 0.0F});
    const Expr is_ordinary = size > 0.0F && size < infinity && abs(exponent.head) < 200.0F;
    const Expr extreme = select((size > 1.0F) == (y > 0.0F), constant(infinity, float32), 0.0F);
    const Expr magnitude = select(is_ordinary, precise_exp2(exponent, features), extreme);

    const Expr is_whole = rint(y) == y;
    const Expr is_odd = is_whole && rint(bounded * 0.5F) != bounded * 0.5F;
    const Expr is_invalid = isnan(x) || isnan(y) || (x < 0.0F && x > -infinity && !is_whole);
    const Expr power = select(is_odd, copysign(magnitude, x), magnitude);
    return select(x == 1.0F || y == 0.0F, 1.0F, select(is_invalid, not_a_number, power));
}

// A third of the bits is within 6% of the root, and each of Newton's steps squares the error.
Expr cbrt(Expr x, const Features& features) {
    constexpr float bias_restored = 2.0F / 3 * exponent_bias * exponent_unit;
    const Expr is_tiny = abs(x) < 0x1p-100F;
    const Expr size = select(is_tiny, abs(x) * 0x1p48F, abs(x));
    const Expr bits = fma(cast(bitcast(size, int32), float32), 1.0F / 3, bias_restored);
    Expr root = bitcast(truncate(bits, int32), float32);
    for (int step = 0; step < 3; ++step) {
        root =
            settled(fma(settled(size / (root * root) - root, features), 1.0F / 3, root), features);
    }
    return select(abs(x) > 0.0F && isfinite(x), copysign(select(is_tiny, root * 0x1p-16F, root), x),
                  x);
}

}  // namespace fusile::lang::math
