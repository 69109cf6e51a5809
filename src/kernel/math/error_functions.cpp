#include "kernel/math/twofold.hpp"

namespace fusile::lang::math {

// The fourth root of 1 - erf(x) is tame enough for one polynomial, so no exp or division is needed.
// With v = k (1 - root), squaring the root is v - v^2 / 2k, which does not cancel near 0 and halves
// k. At k = 1, v is erf(x), and is 1 less a square: never above 1.
Expr erf(Expr x, const Features& features) {
    const Expr magnitude = at_most(abs(x), coefficients::erf_limit);
    Expr v = fma(magnitude, polynomial(magnitude, coefficients::erf), magnitude);
    for (const float k : {4.0F, 2.0F}) v = fma(v * (-0.5F / k), v, v);
    return flip_sign(features.ieee_arithmetic ? v : at_most(v, 1), bitcast(x, uint32) & sign_bit);
}

// Apart from exp(-x^2) / (1 + 2x), erfc is nearly constant. Both factors magnify roundings, so what
// those lose is carried along.
Expr erfc(Expr x, const Features& features) {
    const TwofoldArithmetic precise(features);
    const Expr size = at_most(abs(x), coefficients::erfc_limit);
    const Expr u = size / (size + 2.0F);
    const Twofold numerator =
        precise.sum(1.0F, settled(u * polynomial(u, coefficients::erfc), features));
    const Expr twice = size * 2.0F;
    const Twofold denominator = precise.sum(at_least(twice, 1), at_most(twice, 1));
    const Twofold ratio = precise.quotient(numerator.head, denominator);
    const Twofold square = precise.product(size, size);
    const Expr decay = math::exp(-square.head, features);
    const Expr small = fma(ratio.head, numerator.tail - square.tail, ratio.tail);
    // Near the end of the range `small * decay` is subnormal, which some devices take for 0.
    const Expr tail = features.ieee_arithmetic
                          ? fma(ratio.head, decay, small * decay)
                          : settled(settled(ratio.head + small, features) * decay, features);
    return select(isnan(x), x, select(x < 0.0F, 2.0F - tail, tail));
}

// In w = -log(1 - x^2), erfinv(x) / x is nearly linear at first, and later erfinv is nearly
// sqrt(w).
Expr erfinv(Expr x, const Features& features) {
    const Expr size = abs(x);
    const Expr gap = settled(1.0F - size, features);
    const Expr w =
        -lang::log(features.ieee_arithmetic ? fma(size, -size, 1.0F) : fma(gap, size, gap));
    const Variable result(fma(size, polynomial(w, coefficients::erfinv_centre), size));
    when(w > coefficients::erfinv_split, [&] {
        const Expr root = sqrt(w);
        result.set(root + polynomial(settled(root - 3.0F, features), coefficients::erfinv_tail));
    });
    const Expr special = select(size == 1.0F, constant(infinity, float32), not_a_number);
    return copysign(select(size < 1.0F, result.get(), special), x);
}

}  // namespace fusile::lang::math
