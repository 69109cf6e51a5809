// What the special functions are built from. Each function serves float32 and float64, and works
// out its coefficients while it is traced, so there are no tables.
#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "kernel/dsl/control.hpp"

namespace fusile::lang::special {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

inline double epsilon_of(Expr x) { return is_double(x) ? 0x1p-52 : 0x1p-23; }
inline Expr number_like(double value, Expr x) { return constant(value, x.dtype()); }

/// By Horner's rule. The coefficients have the lowest power first.
Expr polynomial(Expr x, const std::vector<long double>& coefficients);

/// The sum of `coefficient(k) * x^k`, with the terms that matter while `|x|` is at most `reach`.
Expr power_series(Expr x, double reach, const std::function<long double(int k)>& coefficient);

/// One level of a continued fraction.
struct Level {
    Expr numerator;
    Expr denominator;
    /// Also bounds the numerator's derivatives. A numerator that is 0 by chance would otherwise end
    /// the fraction before those have converged.
    Expr size;
};

/// `1 / (first + a1 / (b1 + a2 / ...))` where `is_wanted`, or NaN if it does not converge.
Expr continued_fraction(Expr first, Expr is_wanted, const std::function<Level(Expr i)>& level);

/// Runs `pass(1)`, `pass(2)` and so on where `is_wanted`, until one returns true. Returns false if
/// none of the first several thousand does.
Expr iterate(Expr is_wanted, DType counter, const std::function<Expr(Expr i)>& pass);

}  // namespace fusile::lang::special
