// The normal distribution function, its tails and its inverse.

#include <numbers>

#include "kernel/special/series.hpp"
#include "kernel/special/special.hpp"

namespace fusile::lang::special {
namespace {

constexpr long double root_half = std::numbers::sqrt2_v<long double> / 2;
constexpr double root_two_pi = 2.506628274631000502;
// From here on the tail's asymptotic series is accurate. Before it, the tail does not underflow.
constexpr double far_tail = 12;

// Mills's ratio of the upper tail to the density.
Expr mills_ratio(Expr x) {
    const Expr near = select(x < far_tail, x, 0);
    const Expr square = near * near;
    const Expr growth = exp(square / 2) * (1 + fma(near, near, -square) / 2);
    const Expr series = power_series(1 / (x * x), 1 / (far_tail * far_tail), [](int k) {
        long double product = 1;
        for (int j = 1; j <= k; ++j) product *= 1 - 2 * j;
        return product;
    });
    return select(x < far_tail, ndtr(-near) * growth * root_two_pi, series / x);
}

Expr log_of_tail(Expr x, Expr ratio) { return fma(x, -0.5 * x, log(ratio / root_two_pi)); }

// The logarithm of the tail is nearly a parabola, so Newton's method converges fast on it.
Expr refined(Expr x, Expr logarithm) {
    const Variable root(x);
    loop(constant(0, int32), is_double(x) ? 4 : 3, 1, [&](Expr /*step*/) {
        const Expr ratio = mills_ratio(root.get());
        root.set(fma(log_of_tail(root.get(), ratio) - logarithm, ratio, root.get()));
    });
    return root.get();
}

}  // namespace

// The tail is so steep that the rounding of erfc's argument has to be made up for. Not every device
// has an exact fma, so both factors are split into halves, whose products are exact.
Expr ndtr(Expr x) {
    const auto fenced = [](Expr y) { return apply_op(ir::Op::fence, {y}); };
    const int dropped = is_double(x) ? 27 : 12;
    const Expr head =
        bitcast(bitcast(x, unsigned_like(x.dtype())) >> dropped << dropped, x.dtype());
    const double high = is_double(x) ? 47453133.0 / (1 << 26) : 2896.0 / (1 << 12);
    const Expr z = fenced(x * -static_cast<double>(root_half));
    const Expr error =
        fenced(fenced(head * -high) - z) +
        fenced(fma(x, static_cast<double>(high - root_half), fenced(head - x) * high));
    return 0.5 * erfc(z) * select(z > 1 && z < 30, 1 - 2 * z * error, 1);
}

Expr log_of_tail(Expr x) { return log_of_tail(x, mills_ratio(x)); }

Expr tail_with_log(Expr logarithm) {
    const Expr square = -2 * logarithm;
    return refined(sqrt(square - log(2 * std::numbers::pi * square)), logarithm);
}

Expr ndtri(Expr p) {
    const Expr tail = select(p < 0.5, p, 1 - p);
    const Expr centred = apply_op(ir::Op::fence, {2 * p - 1});
    const Expr root = std::numbers::sqrt2 * apply_op(ir::Op::erfinv, {centred});
    // One step of Newton's method brings back the digits that `2 * p - 1` has lost.
    const Expr lost = p - 0.5 * (centred + 1);
    const Variable x(select(p < 0.25, fma(lost * root_two_pi, exp(root * root / 2), root), root));
    when(tail < 1e-3, [&] {
        const Expr distance = select(tail == 0, infinity, tail_with_log(log(tail)));
        x.set(select(p < 0.5, -distance, distance));
    });
    return x.get();
}

}  // namespace fusile::lang::special
