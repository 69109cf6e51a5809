#include "kernel/math/double_float.hpp"

namespace fusile::lang::math {
namespace {

// No one polynomial is accurate enough for float64.
Expr float64_erf(Expr x, const Features& features) {
    const Variable result(fma(x, polynomial(x * x, coefficients::erf_centre), x));
    when(abs(x) > 1, [&] { result.set(copysign(1 - math::erfc(abs(x), features), x)); });
    return result.get();
}

}  // namespace

// The fourth root of 1 - erf(x) is smooth enough for one polynomial, so no exp or division is
// needed. With v = k (1 - root), squaring the root turns v into v - v^2 / 2k and halves k, without
// cancellation near 0. At k = 1, v is erf(x). It is 1 minus a square, so it never exceeds 1.
Expr erf(Expr x, const Features& features) {
    if (is_double(x)) return float64_erf(x, features);
    const Expr magnitude = at_most(abs(x), coefficients::erf_limit);
    Expr v = fma(magnitude, polynomial(magnitude, coefficients::erf), magnitude);
    for (const float k : {4.0F, 2.0F}) v = fma(v * (-0.5F / k), v, v);
    return flip_sign(features.ieee_arithmetic ? v : at_most(v, 1), bitcast(x, uint32) & sign_bit);
}

// Apart from the factor exp(-x^2) / (1 + 2x), erfc is nearly constant. Both parts of that factor
// magnify rounding errors, so they are computed in double-float arithmetic.
Expr erfc(Expr x, const Features& features) {
    const DoubleFloatArithmetic precise(x.dtype(), features);
    const Expr size =
        at_most(abs(x), is_double(x) ? coefficients::float64_erfc_limit : coefficients::erfc_limit);
    const Expr u = size / (size + (is_double(x) ? 4 : 2));
    const Expr excess = u * polynomial(is_double(x) ? u - 0.375 : u, coefficients::erfc);
    const DoubleFloat numerator = precise.sum(1.0F, fenced(excess, features));
    const Expr twice = size * 2.0F;
    const DoubleFloat denominator = precise.sum(at_least(twice, 1), at_most(twice, 1));
    const DoubleFloat ratio = precise.quotient(numerator.head, denominator);
    const DoubleFloat square = precise.product(size, size);
    const Expr decay = math::exp(-square.head, features);
    const Expr small = fma(ratio.head, numerator.tail - square.tail, ratio.tail);
    // Near the end of the range `small * decay` is subnormal, which some devices flush to 0.
    const Expr tail = features.ieee_arithmetic
                          ? fma(ratio.head, decay, small * decay)
                          : fenced(fenced(ratio.head + small, features) * decay, features);
    return select(isnan(x), x, select(x < 0.0F, 2.0F - tail, tail));
}

// As a function of w = -log(1 - x^2), erfinv(x) / x is nearly linear for small w, and erfinv(x) is
// nearly sqrt(w) for large w.
Expr erfinv(Expr x, const Features& features) {
    const Expr size = abs(x);
    const Expr gap = fenced(1.0F - size, features);
    const Expr w =
        -lang::log(features.ieee_arithmetic ? fma(size, -size, 1.0F) : fma(gap, size, gap));
    const Variable result(
        fma(size, polynomial(is_double(x) ? w - 1 : w, coefficients::erfinv_centre), size));
    when(w > coefficients::erfinv_split, [&] {
        const Expr root = sqrt(w);
        Expr excess = polynomial(fenced(root - 3.0F, features), coefficients::erfinv_tail);
        if (is_double(x))
            excess = select(root > coefficients::erfinv_far_root,
                            polynomial(root - 5, coefficients::erfinv_far_tail), excess);
        result.set(root + excess);
    });
    const Expr special = select(size == 1.0F, constant(infinity, x.dtype()), not_a_number);
    return copysign(select(size < 1.0F, result.get(), special), x);
}

}  // namespace fusile::lang::math
