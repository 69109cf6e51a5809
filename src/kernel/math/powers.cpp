#include <cmath>

#include "kernel/math/double_float.hpp"

namespace fusile::lang::math {
namespace {

// A power's relative error is the absolute error of y log2(x), which reaches the largest exponent.
// So the logarithm needs as many more bits as an exponent has.
DoubleFloat precise_log2(Expr x, const Features& features) {
    const DoubleFloatArithmetic precise(x.dtype(), features);
    const Decomposed parts(x);
    const Expr f = fenced(parts.fraction, features);
    const DoubleFloat s = precise.quotient(f, precise.sum(2.0F, f));
    const DoubleFloat square = precise.product(s, s);

    const std::span first = coefficients::log2_e_parts.like(x);
    const std::span third = coefficients::third_log2_e_parts.like(x);
    const Expr rest = fma(square.head + square.tail,
                          polynomial(square.head, coefficients::log2_ratio), 2 * third[1]);
    const DoubleFloat cubic =
        precise.product(square, precise.sum(2 * third[0], fenced(rest, features)));
    const DoubleFloat series = precise.product(s, precise.sum({2 * first[0], 2 * first[1]}, cubic));
    return precise.sum({fenced(parts.exponent(), features), 0.0F}, series);
}

// The value before the last rounding is so accurate that a representable power comes out exactly.
Expr precise_exp2(const DoubleFloat& x, const Features& features) {
    const DoubleFloatArithmetic precise(x.head.dtype(), features);
    const Expr n = rint(x.head);
    const DoubleFloat f = precise.sum(fenced(x.head - n, features), fenced(x.tail, features));
    const std::span ln2 = coefficients::ln2_parts.like(n);
    const DoubleFloat linear = precise.product(f, {ln2[0], ln2[1]});
    const DoubleFloat sum = precise.sum(1.0F, linear.head);
    const Expr small = fma(f.head * f.head, polynomial(f.head, coefficients::exp2), linear.tail);
    return scale(sum.head + fenced(fenced(sum.tail, features) + small, features), n, features);
}

}  // namespace

Expr pow(Expr x, Expr y, const Features& features) {
    const Expr size = abs(x);
    // Past this bound every power overflows or underflows unless x is 1. Within it the product is
    // finite.
    const double bound = std::ldexp(1, format_of(x).digits + 16);
    const Expr bounded = at_most(at_least(y, -bound), bound);
    const DoubleFloat exponent = DoubleFloatArithmetic(x.dtype(), features)
                                     .product(precise_log2(size, features), {bounded, 0.0F});
    const Expr is_ordinary =
        size > 0.0F && size < infinity && abs(exponent.head) < (is_double(x) ? 1500 : 200);
    const Expr extreme = select((size > 1.0F) == (y > 0.0F), constant(infinity, x.dtype()), 0.0F);
    const Expr magnitude = select(is_ordinary, precise_exp2(exponent, features), extreme);

    const Expr is_whole = rint(y) == y;
    const Expr is_odd = is_whole && rint(bounded * 0.5F) != bounded * 0.5F;
    const Expr is_invalid = isnan(x) || isnan(y) || (x < 0.0F && x > -infinity && !is_whole);
    const Expr power = select(is_odd, copysign(magnitude, x), magnitude);
    return select(x == 1.0F || y == 0.0F, 1.0F, select(is_invalid, not_a_number, power));
}

// Dividing the bits by 3 gives the root within 6%, and each of Newton's steps squares the error.
Expr cbrt(Expr x, const Features& features) {
    const Format format = format_of(x);
    const double bias_restored = 2.0 / 3 * format.exponent_bias * format.exponent_unit();
    const Expr is_tiny = abs(x) < 0x1p-100F;
    const Expr size = select(is_tiny, abs(x) * 0x1p72F, abs(x));
    const Expr bits = fma(cast(highest_bits(size), x.dtype()), 1.0 / 3, bias_restored);
    Expr root = with_highest_bits(truncate(bits, int32), x.dtype());
    for (int step = 0; step < (is_double(x) ? 4 : 3); ++step) {
        root = fenced(fma(fenced(size / (root * root) - root, features), 1.0 / 3, root), features);
    }
    return select(abs(x) > 0.0F && isfinite(x), copysign(select(is_tiny, root * 0x1p-24F, root), x),
                  x);
}

}  // namespace fusile::lang::math
