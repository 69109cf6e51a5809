#include "kernel/special/series.hpp"

#include <algorithm>
#include <cmath>

namespace fusile::lang::special {
namespace {

constexpr double max_passes = 20'000;

}  // namespace

Expr polynomial(Expr x, const std::vector<long double>& coefficients) {
    Expr sum = number_like(static_cast<double>(coefficients.back()), x);
    for (auto next = coefficients.rbegin() + 1; next != coefficients.rend(); ++next)
        sum = fma(sum, x, static_cast<double>(*next));
    return sum;
}

Expr power_series(Expr x, double reach, const std::function<long double(int k)>& coefficient) {
    std::vector<long double> coefficients;
    long double largest = 0;
    for (int k = 0;; ++k) {
        coefficients.push_back(coefficient(k));
        const long double term = std::abs(coefficients.back()) * std::pow(reach, k);
        largest = std::max(largest, term);
        if (term < largest * epsilon_of(x) / 16) return polynomial(x, coefficients);
    }
}

Expr iterate(Expr is_wanted, DType counter, const std::function<Expr(Expr i)>& pass) {
    const Variable i(constant(1, counter));
    const Variable is_done(!is_wanted);
    const Variable running(is_wanted.as(bool_));
    repeat(running, [&] {
        is_done.set(pass(i.get()));
        i.set(i.get() + 1);
        running.set(!is_done.get() && i.get() <= max_passes);
    });
    return is_done.get();
}

// Lentz's method gives the value, and Steed's recurrence bounds the next change.
Expr continued_fraction(Expr first, Expr is_wanted, const std::function<Level(Expr i)>& level) {
    const Variable value(1 / first);
    const Variable below(value.get());
    const Variable above(number_like(0, first));
    const Variable change(abs(value.get()));
    const Expr has_converged = iterate(is_wanted, first.dtype(), [&](Expr i) {
        const auto [a, b, size] = level(i);
        const Expr next_below = 1 / fma(a, below.get(), b);
        const Expr next_above = fma(a, above.get(), b);
        change.set(change.get() * size * abs(below.get() * next_below));
        value.set(value.get() * (next_above * next_below));
        below.set(next_below);
        above.set(1 / next_above);
        return !(change.get() > abs(value.get()) * (epsilon_of(first) / 16));
    });
    return select(has_converged, value.get(), not_a_number);
}

}  // namespace fusile::lang::special
