#include "schedule/templates/butterflies.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "loops/lower/arguments.hpp"

namespace fusile::schedule {
namespace {

using lang::Complex;
using lang::Expr;

std::vector<std::int64_t> primes_descending(std::int64_t n) {
    std::vector<std::int64_t> primes;
    for (std::int64_t p = 2; n > 1; ++p) {
        for (; n % p == 0; n /= p) primes.insert(primes.begin(), p);
    }
    return primes;
}

long double angle_of(std::int64_t steps, std::int64_t n) {
    return 2 * std::numbers::pi_v<long double> * static_cast<long double>(steps % n) / n;
}

Complex rotated_by(const Complex& x, std::int64_t steps, std::int64_t n) {
    if (4 * steps % n != 0) {
        const long double angle = angle_of(steps, n);
        return rotated(
            x, {static_cast<double>(std::cos(angle)), static_cast<double>(-std::sin(angle))});
    }
    Complex turned = x;
    for (std::int64_t quarter = 0; quarter < 4 * steps / n; ++quarter)
        turned = {turned.imag, -turned.real};
    return turned;
}

Complex add_multiple(const Complex& total, const Complex& x, long double factor) {
    return {fma(x.real, static_cast<double>(factor), total.real),
            fma(x.imag, static_cast<double>(factor), total.imag)};
}

// Opposite terms share their cosines and sines, which halves the products.
std::vector<Complex> odd_butterfly(const std::vector<Complex>& x) {
    const std::int64_t n = std::ssize(x);
    std::vector<Complex> sums;
    std::vector<Complex> differences;
    std::vector<Complex> y(n, x[0]);
    for (std::int64_t t = 1; t <= n / 2; ++t) {
        sums.push_back(x[t] + x[n - t]);
        differences.push_back(x[t] - x[n - t]);
        y[0] = y[0] + sums.back();
    }
    for (std::int64_t k = 1; k <= n / 2; ++k) {
        Complex even = x[0];
        Complex odd = differences[0] * static_cast<double>(std::sin(angle_of(k, n)));
        for (std::int64_t t = 1; t <= n / 2; ++t) {
            even = add_multiple(even, sums[t - 1], std::cos(angle_of(k * t, n)));
            if (t > 1) odd = add_multiple(odd, differences[t - 1], std::sin(angle_of(k * t, n)));
        }
        y[k] = {even.real + odd.imag, even.imag - odd.real};
        y[n - k] = {even.real - odd.imag, even.imag + odd.real};
    }
    return y;
}

// The terms of the sine's or the cosine's series from x^first on, over x^first.
Expr taylor_series(Expr square, int first) {
    const int last = first + (square.dtype() == float64 ? 14 : 8);
    const auto coefficient = [](int power) {
        return (power / 2 % 2 == 0 ? 1 : -1) / std::tgamma(power + 1);
    };
    Expr sum = coefficient(last);
    for (int power = last - 2; power >= first; power -= 2)
        sum = fma(square, sum, coefficient(power));
    return sum;
}

}  // namespace

// Whole quarter turns come off first, so they are exact and a short series serves the rest.
Complex root_of_unity(Expr steps, std::int64_t n, DType dtype) {
    const Expr fourfold = cast(steps, loops::index_dtype_for({3 * n})) * 4;
    const Expr quarters = (fourfold + n / 2) / n;
    const Expr angle = cast(fourfold - quarters * n, dtype) *
                       static_cast<double>(std::numbers::pi_v<long double> / 2 / n);
    const Expr square = angle * angle;
    const Expr sine = fma(angle * square, taylor_series(square, 3), angle);
    const Expr cosine = fma(square, taylor_series(square, 2), 1);
    const Expr is_odd = (quarters & 1) != 0;
    const Expr sign = select((quarters & 2) != 0, lang::constant(-1, dtype), 1);
    return {sign * select(is_odd, -sine, cosine), -sign * select(is_odd, cosine, sine)};
}

Complex rotated(const Complex& x, const Complex& root) {
    return {fma(x.real, root.real, -(x.imag * root.imag)),
            fma(x.real, root.imag, x.imag * root.real)};
}

// Cooley and Tukey's splitting by the least prime factor.
std::vector<Complex> butterfly(const std::vector<Complex>& x) {
    const std::int64_t n = std::ssize(x);
    if (n == 1) return x;
    if (n == 2) return {x[0] + x[1], x[0] - x[1]};
    const std::int64_t radix = primes_descending(n).back();
    if (radix == n) return odd_butterfly(x);

    std::vector<std::vector<Complex>> parts(radix);
    for (std::int64_t t = 0; t < n; ++t) parts[t % radix].push_back(x[t]);
    for (std::vector<Complex>& part : parts) part = butterfly(part);
    std::vector<Complex> y = x;
    for (std::int64_t k = 0; k < n / radix; ++k) {
        std::vector<Complex> column;
        for (std::int64_t t = 0; t < radix; ++t)
            column.push_back(rotated_by(parts[t][k], t * k, n));
        for (std::int64_t place = k; const Complex& term : butterfly(column)) {
            y[place] = term;
            place += n / radix;
        }
    }
    return y;
}

std::vector<std::int64_t> split_evenly(std::int64_t n, std::int64_t largest) {
    const std::vector<std::int64_t> primes = primes_descending(n);
    for (std::size_t count = 1;; ++count) {
        std::vector<std::int64_t> factors(count, 1);
        const auto fits_in = [&](std::int64_t prime) {
            std::int64_t& least = *std::ranges::min_element(factors);
            least *= prime;
            return least == prime || least <= largest;
        };
        if (std::ranges::all_of(primes, fits_in)) return factors;
    }
}

}  // namespace fusile::schedule
