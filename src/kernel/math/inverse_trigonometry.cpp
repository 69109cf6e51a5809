// The inverse trigonometric functions.
#include "kernel/math/pieces.hpp"

namespace fusile::lang::math {
namespace {

/// `quarters * pi / 2 - angle`.
Expr before_quarter_turns(int quarters, Expr angle, const Features& features) {
    const std::span pi = coefficients::pi_parts.like(angle);
    const double share = quarters / 2.0;
    return pi[0] * share - fenced(angle - pi[1] * share, features);
}

/// Returns asin(size) up to 1/2. Beyond that it returns acos(size) = 2 asin(sqrt((1 - size) / 2)).
Expr nearer_arc(Expr size, const Features& features) {
    const Expr is_steep = size > 0.5F;
    const Expr square = select(is_steep, fenced(fma(size, -0.5F, 0.5F), features), size * size);
    const Expr sine = select(is_steep, sqrt(square), size);
    const Expr arc = fma(sine * square, polynomial(square, coefficients::asin), sine);
    return fenced(select(is_steep, arc + arc, arc), features);
}

/// Returns atan(rise / run) for a rise and a run that are not negative. `slope` is the lesser of
/// them over the greater.
Expr angle_of_slope(Expr slope, Expr is_steep, const Features& features) {
    const Expr angle = fenced(odd_polynomial(slope, coefficients::atan), features);
    return select(is_steep, before_quarter_turns(1, angle, features), angle);
}

}  // namespace

Expr asin(Expr x, const Features& features) {
    const Expr arc = nearer_arc(abs(x), features);
    const Expr size = select(abs(x) > 0.5F, before_quarter_turns(1, arc, features), arc);
    return select(abs(x) <= 1.0F, copysign(size, x), not_a_number);
}

Expr acos(Expr x, const Features& features) {
    const Expr arc = nearer_arc(abs(x), features);
    const Expr steep = select(x < 0.0F, before_quarter_turns(2, arc, features), arc);
    const Expr angle =
        select(abs(x) > 0.5F, steep, before_quarter_turns(1, copysign(arc, x), features));
    return select(abs(x) <= 1.0F, angle, not_a_number);
}

Expr atan(Expr x, const Features& features) {
    const Expr size = at_most(abs(x), 0x1p60F);
    const Expr is_steep = size > 1.0F;
    const Expr angle = angle_of_slope(select(is_steep, 1.0F / size, size), is_steep, features);
    return select(isnan(x), x, copysign(angle, x));
}

Expr atan2(Expr y, Expr x, const Features& features) {
    const Expr is_steep = abs(y) > abs(x);
    const Expr greater = select(is_steep, abs(y), abs(x));
    const Expr lesser = select(is_steep, abs(x), abs(y));
    // Without IEEE arithmetic, division multiplies by the reciprocal, which must not be subnormal.
    const Expr shrink =
        select(!features.ieee_arithmetic && greater > 0x1p100F, constant(0.125F, x.dtype()), 1.0F);
    const Expr ratio = fenced(lesser * shrink, features) / fenced(greater * shrink, features);
    const Expr slope =
        select(greater > 0.0F && greater < infinity, ratio, cast(lesser == infinity, x.dtype()));
    const Expr angle = angle_of_slope(slope, is_steep, features);
    const Expr size = select(signbit(x), before_quarter_turns(2, angle, features), angle);
    return select(isnan(x) || isnan(y), not_a_number, copysign(size, y));
}

}  // namespace fusile::lang::math
