// Scaling and squaring around a Taylor polynomial, which needs only products. Each matrix of a
// batch is squared as often as its own norm needs.

#include <cmath>

#include <fusile/control_flow.hpp>
#include <fusile/creation.hpp>
#include <fusile/custom_rules.hpp>
#include <fusile/joining.hpp>
#include <fusile/linalg.hpp>
#include <fusile/math.hpp>
#include <fusile/reductions.hpp>

#include "ops/matrices.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

constexpr int powers_kept = 4;

Tensor largest_column_sum(const Tensor& a) { return max(sum(abs(a), -2, keepdims), -1, keepdims); }

// By Paterson and Stockmeyer's scheme. It is accurate for norms up to 1.
Tensor taylor_polynomial(const Tensor& a) {
    std::vector<Tensor> powers = {eye(a.dim(-1), {.dtype = a.dtype()}, a.device()), a};
    while (powers.size() <= powers_kept) powers.push_back(matmul(powers.back(), a));
    Tensor total;
    for (int degree = real_like(a.dtype()) == float64 ? 19 : 11; degree >= 0; --degree) {
        const Tensor term = powers[degree % powers_kept] * (1 / std::tgamma(degree + 1));
        total = total.has_value() ? total + term : term;
        if (degree > 0 && degree % powers_kept == 0) total = matmul(powers.back(), total);
    }
    return total;
}

Tensor scale_and_square(const Tensor& a) {
    const Call call("expm", a);
    const Tensor norms = largest_column_sum(a);
    const Tensor halvings = where(isfinite(norms), maximum(ceil(log2(norms)), 0), 0);
    const Tensor scale = where(isfinite(norms), pow(0.5, halvings), std::nan(""));
    using State = std::pair<Tensor, Tensor>;
    const auto square_again = [](const State& state) {
        const auto& [x, left] = state;
        return State(where(left > 0, matmul(x, x), x), left - 1);
    };
    return while_loop([](const State& state) { return any(state.second > 0); }, square_again,
                      State(taylor_polynomial(a * scale), halvings))
        .first;
}

// The derivative in a direction is a corner of the exponential of a block matrix. The direction is
// scaled to a norm of 1, so that it adds few squarings.
Tensor exponential_cotangent(const Tensor& a, const Tensor& /*result*/, const Tensor& cotangent) {
    const Call call("expm", a);
    const Tensor norms = largest_column_sum(call.detach(cotangent));
    const Tensor unit = where(norms > 0, norms, 1);
    const Tensor turned = matrix_transpose(a);
    const Tensor blocks =
        concat({concat({turned, cotangent / unit}, -1), concat({zeros_like(a), turned}, -1)}, -2);
    return narrow(narrow(expm(blocks), -2, 0, a.dim(-1)), -1, a.dim(-1), a.dim(-1)) * unit;
}

}  // namespace

Tensor expm(const Operand& a) {
    const Call call("expm", a);
    const Tensor& given = square_matrices(call, a);
    const DType dtype = as_float(given.dtype());
    if (is_empty(given)) return call.cast(given, dtype);
    return call.cast(
        custom_vjp(&scale_and_square, &exponential_cotangent)(call.cast(given, widened(dtype))),
        dtype);
}

FUSILE_OP(expm, "a, /", "The exponential of each matrix.");

}  // namespace fusile
