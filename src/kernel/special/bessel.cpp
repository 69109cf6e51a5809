#include <numbers>

#include "kernel/special/series.hpp"
#include "kernel/special/special.hpp"

namespace fusile::lang::special {

// The power series has only positive terms. It serves until the asymptotic one is accurate.
Expr bessel_i(int order, Expr x, bool is_scaled) {
    const double limit = is_double(x) ? 22 : 11;
    const Expr size = abs(x);
    const Expr is_small = size < limit;

    const Expr half = select(is_small, x / 2, 0);
    const Expr series = power_series(half * half, limit * limit / 4, [&](int k) {
        long double coefficient = 1;
        for (int j = 1; j <= k; ++j) coefficient /= j * (j + order);
        return coefficient;
    });
    const Expr small = order == 0 ? series : half * series;

    const Expr expansion = power_series(1 / size, 1 / limit, [&](int k) {
        long double coefficient = 1;
        for (int j = 1; j <= k; ++j)
            coefficient *= ((2 * j - 1) * (2 * j - 1) - 4 * order * order) / (8.0L * j);
        return coefficient;
    });
    const Expr scaled = expansion * (std::numbers::inv_sqrtpi / std::numbers::sqrt2) / sqrt(size);
    const Expr large = order == 0 ? scaled : select(x < 0, -scaled, scaled);
    if (is_scaled) return select(is_small, small * exp(-size), large);

    // The whole exponential would overflow before the result does.
    const Expr root = exp(size / 2);
    const Expr whole = apply_op(ir::Op::fence, {large * root}) * root;
    return select(is_small, small, select(isinf(x), order == 0 ? size : x, whole));
}

}  // namespace fusile::lang::special
