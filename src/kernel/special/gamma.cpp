// Large arguments take Stirling's series. Small ones step to a Taylor series around a zero of the
// function, so that it stays accurate there. Negative ones are reflected.

#include <array>
#include <cmath>
#include <numbers>

#include "kernel/special/series.hpp"
#include "kernel/special/special.hpp"

namespace fusile::lang::special {
namespace {

using std::numbers::pi;

constexpr int asymptotic_from = 8;
constexpr double log_root_two_pi = 0.918938533204672742;
constexpr long double zero_of_digamma = 1.461632144968362341262659542325721328L;
// B2, B4 and so on.
constexpr std::array<long double, 9> bernoulli = {1.0L / 6,   -1.0L / 30,     1.0L / 42,
                                                  -1.0L / 30, 5.0L / 66,      -691.0L / 2730,
                                                  7.0L / 6,   -3617.0L / 510, 43867.0L / 798};

// The sum of (first + j)^-power, by Euler and Maclaurin's formula.
long double hurwitz_zeta(int power, long double first) {
    constexpr int summed = 24;
    const long double x = first + summed;
    long double sum = std::pow(x, -power) * (x / (power - 1) + 0.5L);
    long double term = power * std::pow(x, -power - 1) / 2;
    for (int k = 2; const long double number : bernoulli) {
        sum += number * term;
        term *= (power + k - 1) * (power + k) / ((k + 1) * (k + 2) * x * x);
        k += 2;
    }
    for (int j = summed - 1; j >= 0; --j) sum += std::pow(first + j, -power);
    return sum;
}

long double alternating(int k) { return k % 2 == 0 ? 1 : -1; }

// The sum of B(2k) / divisor(2k) / x^(2k - 2).
Expr bernoulli_series(Expr x, int (*divisor)(int)) {
    std::vector<long double> coefficients;
    for (int k = 1; k <= (is_double(x) ? std::ssize(bernoulli) : 4); ++k)
        coefficients.push_back(bernoulli[k - 1] / divisor(2 * k));
    return polynomial(1 / (x * x), coefficients);
}

Expr stirling_series(Expr x) {
    return bernoulli_series(x, [](int n) { return n * (n - 1); }) / x;
}

// lgamma(2 + t), for |t| up to a half.
Expr lgamma_near_two(Expr t) {
    return t * power_series(t, 0.5, [](int k) {
               return k == 0 ? 1 - std::numbers::egamma_v<long double>
                             : alternating(k + 1) * hurwitz_zeta(k + 1, 2) / (k + 1);
           });
}

// From -1/2 on.
Expr lgamma_unreflected(Expr x) {
    const Expr whole = rint(x);
    const Expr t = x - whole;
    Expr product = number_like(1, x);
    for (int j = 2; j < asymptotic_from; ++j)
        product = select(j < whole, product * (j + t), product);
    const Expr is_large = x >= asymptotic_from;
    const Expr logarithm = log(select(is_large || whole == 0, abs(x), product));
    const Expr small = lgamma_near_two(t) - select(whole < 2, log1p(t), 0) +
                       select(whole == 0, -logarithm, logarithm);
    const Expr large = fma(x - 0.5, logarithm - 1, log_root_two_pi - 0.5 + stirling_series(x));
    return select(is_large, large, small);
}

// From 0 on.
Expr digamma_unreflected(Expr x) {
    const Expr whole = floor(x);
    const Expr fraction = x - whole;
    const double high =
        Number::from(static_cast<double>(zero_of_digamma - 1), x.dtype()).as_double();
    const Expr t = apply_op(ir::Op::fence, {fraction - high}) -
                   static_cast<double>(zero_of_digamma - 1 - high);
    Expr small = t * power_series(t, 0.54, [](int k) {
                     return alternating(k) * hurwitz_zeta(k + 2, zero_of_digamma);
                 });
    for (int j = 1; j < asymptotic_from - 1; ++j)
        small = select(j < whole, small + 1 / (j + fraction), small);
    const Expr large = log(x) - (0.5 + bernoulli_series(x, [](int n) { return n; }) / x) / x;
    return select(x >= asymptotic_from, large, select(whole == 0, small - 1 / x, small));
}

}  // namespace

Expr lgamma(Expr x) {
    const Expr is_reflected = x < -0.5;
    const Expr direct = lgamma_unreflected(select(is_reflected, -x, x));
    const Expr reflected = log(pi / abs(x * sin(pi * (x - rint(x))))) - direct;
    const Expr is_pole = isinf(x) || (x <= 0 && x == rint(x));
    return select(is_pole, infinity, select(is_reflected, reflected, direct));
}

Expr lgamma1p(Expr x) {
    const Expr is_low = x < 0.5;
    return lgamma_near_two(select(is_low, x, x - 1)) - select(is_low, log1p(x), 0);
}

Expr digamma(Expr x) {
    const Expr direct = digamma_unreflected(select(x < 0, 1 - x, x));
    const Expr turn = x - rint(x);
    const Expr reflected = select(turn == 0, not_a_number, direct - pi / tan(pi * turn));
    const Expr at_zero = copysign(number_like(infinity, x), -x);
    return select(x == 0, at_zero, select(x == infinity, x, select(x < 0, reflected, direct)));
}

// A small argument steps up, each step's share being a series where its logarithm would cancel.
Expr stirling_error(Expr x) {
    const Variable shifted(x);
    const Variable steps(number_like(0, x));
    iterate(x < asymptotic_from && x > 0, int32, [&](Expr /*i*/) {
        const Expr z = shifted.get();
        const Expr square = 1 / ((2 * z + 1) * (2 * z + 1));
        const Expr series =
            square * power_series(square, 1.0 / 9, [](int k) { return 1.0L / (2 * k + 3); });
        steps.set(steps.get() + select(z < 1, (z + 0.5) * (log1p(z) - log(z)) - 1, series));
        shifted.set(z + 1);
        return shifted.get() >= asymptotic_from;
    });
    return steps.get() + stirling_series(shifted.get());
}

Expr deviance(Expr count, Expr mean, Expr difference) {
    const Expr v = difference / (mean + count);
    const Expr series = power_series(v * v, 0.25, [](int k) { return 2.0L / (2 * k + 3); });
    const Expr ratio = mean / count;
    const Expr is_extreme = !(ratio > 1e-30 && ratio < 1e30);
    const Expr logarithm = log(select(is_extreme, mean, ratio)) - select(is_extreme, log(count), 0);
    return select(abs(v) < 0.5, v * (difference - count * v * v * series),
                  difference - count * logarithm);
}

}  // namespace fusile::lang::special
