// The ops that sum exponentials. Each takes off its row's maximum first, so that none overflows.

#include <fusile/elementwise.hpp>
#include <fusile/math.hpp>
#include <fusile/reductions.hpp>

#include "base/sizes/estimate.hpp"
#include "ops/composite.hpp"
#include "ops/reduction.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

using ir::Op;

// The longest row that stays in a GPU's registers, or in a CPU's second-level cache.
std::int64_t longest_row_at_hand(const Target& target, DType /*dtype*/) {
    return target.processor == Processor::gpu ? std::int64_t{16} * target.max_group_size
                                              : target.shared_bytes / bytes_of(float32);
}

// Shared memory is worth its cost where the row has to be gone through again anyway. But over
// 16-bit elements, a pass that only computes would leave memory idle for too much of the time.
std::int64_t longest_row_on_chip(const Target& target, DType dtype) {
    const std::int64_t in_shared = target.max_user_shared_bytes * 7 / 8 / bytes_of(dtype);
    return std::max(longest_row_at_hand(target, dtype), is_narrow_float(dtype) ? 0 : in_shared);
}

/// The sum of each row's exponentials, as `total * exp(greatest)`. The total is NaN unless the
/// greatest element is finite.
struct Exponentials {
    /// In a row longer than `longest_held`, the maximum and the sum are found in one pass.
    Exponentials(const Application& x, std::int64_t (*longest_held)(const Target&, DType)) {
        const Call& call = x.call;
        const Reduction rows(call, x[0], x.get<std::vector<int>>("axes"), keepdims);
        const Tensor logits = rows.as_wide_floats();
        const bool is_online = x.target != nullptr &&
                               Estimate(rows.length()) > Dim(longest_held(*x.target, x[0].dtype()));
        // The maximum is taken off and cancels, so it has no part in a derivative.
        const std::vector<Tensor> both =
            is_online ? rows.reduce(exponentials_combiner(logits.dtype()),
                                    {logits, call.constant_like(1, logits)})
                      : std::vector{rows.reduce(Op::maximum, call.detach(logits))};
        greatest = both[0];
        shifted = call.apply(Op::subtract, {logits, call.expand(greatest, logits.dims())});
        weights = call.apply(Op::exp, {shifted});
        total = is_online ? both[1] + (greatest - greatest) : rows.reduce(Op::add, weights);
    }

    Tensor greatest;
    Tensor total;
    Tensor shifted;
    Tensor weights;
};

graph::TensorType type_of_rows(const Application& x) {
    resolve_axes(x.call.op(), x.get<std::vector<int>>("axes"), x[0].dims());
    return same_floats(x);
}

Tensor softmax_in_steps(const Application& x) {
    const Call& call = x.call;
    const auto [greatest, total, shifted, weights] = Exponentials(x, longest_row_on_chip);
    // This takes one division for each row, rather than one for each element.
    const Tensor scale = call.apply(Op::divide, {call.constant_like(1, total), total});
    return call.cast(call.apply(Op::multiply, {weights, call.expand(scale, weights.dims())}),
                     x[0].dtype());
}

Tensor log_softmax_in_steps(const Application& x) {
    const Exponentials sums(x, longest_row_on_chip);
    return x.call.cast(sums.shifted - log(sums.total), x[0].dtype());
}

graph::TensorType logsumexp_type(const Application& x) {
    return {same_floats(x).dtype,
            Reduction(x.call, x[0], x.get<std::vector<int>>("axes"), keepdims).shape()};
}

Tensor logsumexp_in_steps(const Application& x) {
    const auto [greatest, total, shifted, weights] = Exponentials(x, longest_row_at_hand);
    return x.call.cast(where(isfinite(greatest), greatest + log(total), greatest), x[0].dtype());
}

const auto& softmax_op = graph::define_composite({.name = "softmax",
                                                  .attributes = {{"axes", std::vector{-1}}},
                                                  .result_type = type_of_rows,
                                                  .decompose = softmax_in_steps});
const auto& log_softmax_op = graph::define_composite({.name = "log_softmax",
                                                      .attributes = {{"axes", std::vector{-1}}},
                                                      .result_type = type_of_rows,
                                                      .decompose = log_softmax_in_steps});
// It keeps the axes.
const auto& logsumexp_op = graph::define_composite({.name = "logsumexp",
                                                    .attributes = {{"axes", std::vector{-1}}},
                                                    .result_type = logsumexp_type,
                                                    .decompose = logsumexp_in_steps,
                                                    .is_stored = always_stored});

Tensor over_rows(const graph::CompositeOp& op, const Reduction& rows) {
    const Tensor logits = rows.as_floats();
    return add_composite(rows.call, {&op, {rows.axes()}}, {&logits, 1});
}

}  // namespace

Tensor softmax(const Operand& x, const Axes& axes) {
    return over_rows(softmax_op, {"softmax", x, axes, keepdims});
}

Tensor log_softmax(const Operand& x, const Axes& axes) {
    return over_rows(log_softmax_op, {"log_softmax", x, axes, keepdims});
}

Tensor logsumexp(const Operand& x, const Axes& axes, ReduceOptions options) {
    const Reduction rows("logsumexp", x, axes, options);
    return rows.finish(over_rows(logsumexp_op, rows));
}

FUSILE_OP(softmax, "x, /, axis=-1", "`exp(x) / sum(exp(x))`, without overflow.");
FUSILE_OP(log_softmax, "x, /, axis=-1", "`x - logsumexp(x)`.");
FUSILE_OP(logsumexp, "x, /, axis=None", "`log(sum(exp(x)))`, without overflow.");

}  // namespace fusile
