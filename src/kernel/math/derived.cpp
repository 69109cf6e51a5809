#include "kernel/math/derived.hpp"

#include <numbers>

#include "kernel/math/pieces.hpp"

namespace fusile::lang::derived {
namespace {

using math::fenced;
using math::infinity;
using math::not_a_number;
using std::numbers::ln2;

// Past this, e^-x is negligible beside e^x. The exponential is then taken of x - 2, which is exact
// and does not overflow before the result does.
constexpr double far = 40;
constexpr double half_e_squared = 3.6945280494653251136;

// Past this, 1 is negligible beside x^2.
constexpr double huge = 0x1p28;

// The length of (a, b), times a power of two that keeps the squares in range.
struct ScaledLength {
    ScaledLength(Expr a, Expr b, const Features& features) {
        const double limit = a.dtype() == float32 ? 0x1p50 : 0x1p450;
        const double step = a.dtype() == float32 ? 0x1p90 : 0x1p700;
        const Expr is_large = abs(a) > limit || abs(b) > limit;
        const Expr is_small = abs(a) < 1 / limit && abs(b) < 1 / limit;
        const Expr one = constant(1, a.dtype());
        factor = select(is_large, 1 / step, select(is_small, step, one));
        inverse_factor = select(is_large, step, select(is_small, 1 / step, one));
        const Expr x = fenced(a * factor, features);
        const Expr y = fenced(b * factor, features);
        length = fenced(sqrt(fma(x, x, y * y)), features);
    }

    Expr factor = 0;
    Expr inverse_factor = 0;
    Expr length = 0;
};

}  // namespace

Expr sinh(Expr x) {
    const Expr is_far = abs(x) > far;
    const Expr excess = expm1(select(is_far, abs(x) - 2, abs(x)));
    const Expr size =
        select(is_far, excess * half_e_squared, (excess + excess / (excess + 1)) * 0.5);
    return select(isfinite(x), copysign(select(isfinite(excess), size, excess), x), x);
}

Expr cosh(Expr x) {
    const Expr is_far = abs(x) > far;
    const Expr growth = exp(select(is_far, abs(x) - 2, abs(x)));
    const Expr sum = select(is_far, growth * half_e_squared, fma(growth, 0.5, 0.5 / growth));
    return select(isfinite(x), select(isfinite(growth), sum, growth), abs(x));
}

Expr asinh(Expr x) {
    const Expr size = abs(x);
    const Expr is_huge = size > huge;
    const Expr excess = size * size / (1 + sqrt(fma(size, size, 1)));
    const Expr logarithm = log1p(size + select(is_huge, -1, excess));
    return select(isfinite(x), copysign(select(is_huge, logarithm + ln2, logarithm), x), x);
}

Expr acosh(Expr x, const Features& features) {
    const Expr excess = fenced(x - 1, features);
    const Expr is_huge = x > huge;
    const Expr logarithm =
        log1p(excess + select(is_huge, 0, sqrt(fma(excess, excess, excess * 2))));
    const Expr number = select(isfinite(x), select(is_huge, logarithm + ln2, logarithm), x);
    return select(x >= 1, number, not_a_number);
}

Expr atanh(Expr x) {
    const Expr size = abs(x);
    const Expr special = select(size == 1, constant(infinity, x.dtype()), not_a_number);
    return copysign(select(size < 1, log1p(size * 2 / (1 - size)) * 0.5, special), x);
}

Expr sigmoid(Expr x) {
    const Expr decay = exp(-abs(x));
    return select(isnan(x), x, select(x < 0, decay, 1) / (decay + 1));
}

Expr logaddexp(Expr a, Expr b) {
    const Expr greater = maximum(a, b);
    return select(isfinite(a) && isfinite(b), greater + log1p(exp(-abs(a - b))), greater);
}

Expr hypot(Expr a, Expr b, const Features& features) {
    const ScaledLength scaled(a, b, features);
    const Expr number =
        select(isnan(a) || isnan(b), not_a_number, scaled.length * scaled.inverse_factor);
    return select(isinf(a) || isinf(b), infinity, number);
}

Expr rhypot(Expr a, Expr b, const Features& features) {
    const ScaledLength scaled(a, b, features);
    const Expr number = select(a == 0 && b == 0, infinity, scaled.factor / scaled.length);
    return select(isinf(a) || isinf(b), 0, select(isnan(a) || isnan(b), not_a_number, number));
}

}  // namespace fusile::lang::derived
