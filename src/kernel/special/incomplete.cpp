// The regularised incomplete gamma and beta functions. The smaller of the two tails is computed,
// and the other is its complement. Section numbers are those of NIST's DLMF.

#include <numbers>

#include "kernel/special/series.hpp"
#include "kernel/special/special.hpp"

namespace fusile::lang::special {
namespace {

using std::numbers::pi;

struct Tails {
    Expr lower;
    Expr upper;
};

Tails from_one_tail(Expr is_lower, Expr tail) {
    return {select(is_lower, tail, 1 - tail), select(is_lower, 1 - tail, tail)};
}

Tails choose(Expr condition, const Tails& a, const Tails& b) {
    return {select(condition, a.lower, b.lower), select(condition, a.upper, b.upper)};
}

// The sum of x^n / (a (a + 1) ... (a + n)), from 8.7.1.
Expr lower_gamma_series(Expr a, Expr x, Expr is_wanted) {
    const Variable term(1 / a);
    const Variable sum(term.get());
    iterate(is_wanted, x.dtype(), [&](Expr n) {
        term.set(term.get() * (x / (a + n)));
        sum.set(sum.get() + term.get());
        return !(term.get() > sum.get() * (epsilon_of(x) / 16));
    });
    return sum.get();
}

// For `a` below 1 and `x` below 2, where the lower tail may be too near 1 to give it (8.7.3).
Expr upper_gamma_of_small_shape(Expr a, Expr x, Expr is_wanted) {
    const Variable power(number_like(1, x));
    const Variable sum(number_like(0, x));
    iterate(is_wanted, x.dtype(), [&](Expr n) {
        power.set(power.get() * (-x / n));
        sum.set(sum.get() + power.get() / (a + n));
        return !(abs(power.get()) > abs(sum.get()) * (epsilon_of(x) / 16));
    });
    const Expr exponent = a * log(x) - lgamma1p(a);
    return -expm1(exponent) - exp(exponent) * a * sum.get();
}

// Temme's uniform expansion (8.12). `a` is so large that a tail with a larger `eta` underflows.
Tails gamma_of_large_shape(Expr a, Expr x, Expr exponent) {
    const Expr v = (x - a) / (x + a);
    const Expr series = power_series(v * v, 0.25, [](int k) { return 2.0L / (2 * k + 3); });
    // This is the signed root of 2 * exponent / a, in a form that has a derivative at 0.
    const Expr eta = v * sqrt(2 * ((x + a) / a - v * series));
    const Expr c0 =
        polynomial(eta, {-1.0L / 3, 1.0L / 12, -2.0L / 135, 1.0L / 864, 1.0L / 2835,
                         -139.0L / 777600, 1.0L / 25515, -571.0L / 261273600, -281.0L / 151559100});
    const Expr c1 =
        polynomial(eta, {-1.0L / 540, -1.0L / 288, 1.0L / 378, -77.0L / 77760, 1.0L / 4860});
    const Expr c2 = polynomial(eta, {25.0L / 6048, -139.0L / 51840});
    const Expr rest = exp(-exponent) / sqrt(2 * pi * a) * (c0 + (c1 + c2 / a) / a);
    const Expr is_lower = x < a;
    const Expr z = eta * sqrt(a / 2);
    const Expr tail = 0.5 * erfc(select(is_lower, -z, z)) + select(is_lower, -rest, rest);
    return from_one_tail(is_lower, select(abs(v) < 0.5, tail, 0));
}

Tails incomplete_gamma(Expr a, Expr x) {
    const Expr is_inside = a > 0 && x > 0 && isfinite(a) && isfinite(x);
    const Expr is_large = a > (is_double(x) ? 1e5 : 1e3);
    const Expr is_lower = x < a + 1;
    const Expr iterates = is_inside && !is_large;

    const Expr exponent = deviance(a, x, x - a);
    const Expr weight = sqrt(a / (2 * pi)) * exp(-exponent - stirling_error(a));
    const Expr first = (x - a) + 1;
    const Expr fraction = continued_fraction(first, iterates && !is_lower, [&](Expr i) {
        return Level{i * (a - i), first + 2 * i, i * maximum(abs(a - i), 1)};  // 8.9.2
    });
    const Expr series = lower_gamma_series(a, x, iterates && is_lower);
    Tails tails = from_one_tail(is_lower, weight * select(is_lower, series, fraction));
    const Expr is_small = is_inside && is_lower && a < 1 && tails.lower > 0.5;
    tails =
        choose(is_small, from_one_tail(false, upper_gamma_of_small_shape(a, x, is_small)), tails);
    tails = choose(is_large, gamma_of_large_shape(a, x, exponent), tails);

    const Expr is_defined = a >= 0 && x >= 0 && a != x;
    const Expr limit = select(is_defined, cast(a < x, x.dtype()), not_a_number);
    return choose(is_inside, tails, from_one_tail(true, limit));
}

}  // namespace

Expr gammainc(Expr a, Expr x) { return incomplete_gamma(a, x).lower; }
Expr gammaincc(Expr a, Expr x) { return incomplete_gamma(a, x).upper; }

// DiDonato and Morris's form of the fraction 8.17.22. It takes the distance from the mean as a term
// of its own, so large parameters do not cancel.
Expr betainc(Expr a, Expr b, Expr x) {
    const Expr is_valid = a > 0 && b > 0 && isfinite(a + b) && x >= 0 && x <= 1;
    const Expr is_inside = is_valid && x > 0 && x < 1;
    const Expr total = a + b;
    const Expr excess = fma(x, b, fma(x, a, -a));  // x * total - a
    const Expr weight = sqrt(a / total * b / (2 * pi)) *
                        exp(stirling_error(total) - stirling_error(a) - stirling_error(b) -
                            deviance(a, x * total, excess) - deviance(b, (1 - x) * total, -excess));

    const Expr is_lower = excess < 1 - 2 * x;
    const Expr p = select(is_lower, a, b);
    const Expr q = select(is_lower, b, a);
    const Expr z = select(is_lower, x, 1 - x);
    const Expr gap = 1 + select(is_lower, -excess, excess);
    const Expr fraction = continued_fraction(p * gap / (p + 1), is_inside, [&](Expr m) {
        const Expr middle = p + (2 * m - 1);
        const Expr share = m * z / middle;
        const Expr factor = (p + (m - 1)) / middle * (total + (m - 1)) * z * share;
        return Level{factor * (q - m),
                     m + share * (q - m) + (p + m) / (middle + 2) * (gap + m * (2 - z)),
                     factor * maximum(abs(q - m), 1)};
    });
    const Expr inside = from_one_tail(is_lower, weight * fraction).lower;
    return select(is_inside, inside, select(is_valid, rint(x), not_a_number));
}

}  // namespace fusile::lang::special
