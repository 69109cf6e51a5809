#include <fusile/reductions.hpp>

#include <algorithm>
#include <cmath>

#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/math.hpp>

#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "ops/moments.hpp"
#include "ops/reduction.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

using ir::Op;

Tensor extreme(Op op, const Reduction& reduction) {
    reduction.require_elements();
    const DType dtype = reduction.input.dtype();
    const Tensor wide = reduction.call.cast(reduction.input, widened(dtype));
    return reduction.call.cast(reduction.reduce(op, wide), dtype);
}

Tensor position_of_extreme(Op op, const Reduction& reduction) {
    reduction.require_elements();
    const Tensor values = reduction.call.cast(reduction.input, widened(reduction.input.dtype()));
    const Tensor positions = reduction.positions();
    const CombinerPtr combiner = winner_combiner(op, values.dtype(), positions.dtype());
    return reduction.call.cast(reduction.reduce(combiner, {values, positions})[1], int64);
}

DType dtype_of_total(DType given) {
    return is_inexact(given) ? given : is_unsigned_integer(given) ? uint64 : int64;
}

Tensor total(Op op, const Reduction& reduction) {
    const DType dtype = dtype_of_total(reduction.input.dtype());
    return reduction.call.cast(
        reduction.reduce(op, reduction.call.cast(reduction.input, widened(dtype))), dtype);
}

Tensor truth(Op op, const Reduction& reduction) {
    return reduction.reduce(op, reduction.call.cast(reduction.input, bool_));
}

// A root's slope is infinite at 0, where a norm's derivative is taken to be 0.
Tensor root_of(const Tensor& total, const Tensor& root) {
    return awaits_transform({&total, 1}) ? where(total == 0, 0, root) : root;
}

Tensor square_root(const Tensor& total) { return root_of(total, sqrt(total)); }

// It is taken off and cancels, so it has no part in a derivative.
Tensor peak_of(const Reduction& rows, const Tensor& logits) {
    return rows.reduce(Op::maximum, rows.call.detach(logits));
}

// In registers, or on a CPU in the second-level cache.
std::int64_t longest_row_at_hand(const Tensor& x) {
    const Target& target = target_for(x.device());
    return target.processor == Processor::gpu ? std::int64_t{16} * target.max_group_size
                                              : target.shared_bytes / bytes_of(float32);
}

// Shared memory is worth its cost where the row has to be gone through again anyway. But over
// 16-bit elements, a pass that only computes would leave memory idle for too much of the time.
std::int64_t longest_row_on_chip(const Tensor& x) {
    const std::int64_t in_shared =
        target_for(x.device()).max_user_shared_bytes * 7 / 8 / bytes_of(x.dtype());
    return std::max(longest_row_at_hand(x), is_half(x.dtype()) ? 0 : in_shared);
}

/// The sum of each row's exponentials, as `total * exp(peak)`. The total is NaN unless the peak is
/// finite.
struct Exponentials {
    /// In a row longer than `longest_held`, the peak and the sum are found in one pass.
    Exponentials(const Reduction& rows, std::int64_t longest_held) {
        const Tensor logits = rows.as_wide_floats();
        const Call& call = rows.call;
        const bool is_online = rows.length() > longest_held && !awaits_transform({&logits, 1});
        const std::vector<Tensor> both = is_online
                                             ? rows.reduce(exponentials_combiner(logits.dtype()),
                                                           {logits, call.constant_like(1, logits)})
                                             : std::vector{peak_of(rows, logits)};
        peak = both[0];
        shifted = call.apply(Op::subtract, {logits, call.expand(peak, logits.shape())});
        weights = call.apply(Op::exp, {shifted});
        total = is_online ? both[1] + (peak - peak) : rows.reduce(Op::add, weights);
    }

    Tensor peak;
    Tensor total;
    Tensor shifted;
    Tensor weights;
};

Tensor per_degree_of_freedom(const Reduction& reduction, const Tensor& squares, double correction) {
    const double freedom = static_cast<double>(reduction.length()) - correction;
    return freedom > 0 && reduction.length() > 0
               ? squares / freedom
               : reduction.call.constant_like(std::nan(""), squares);
}

Deviations deviations_in(const Reduction& reduction, const Axes& axes) {
    return {reduction.call, reduction.as_wide_floats(), axes, reduction.input.dtype()};
}

// Beside the size that counts most, no power overflows, and those that underflow do not count.
Tensor norm_by_powers(const Reduction& rows, const Tensor& sizes, double order) {
    const auto plain = [&](const Tensor& x) {
        const Tensor powers = rows.reduce(Op::add, pow(x, order));
        const Tensor root = pow(powers, 1 / order);
        return order > 0 ? root_of(powers, root) : root;
    };
    if (std::abs(order) < 1) return plain(sizes);
    const Tensor leader =
        rows.reduce(order > 0 ? Op::maximum : Op::minimum, rows.call.detach(sizes));
    const Tensor unit = where(leader > 0 && isfinite(leader), leader, 1);
    return plain(sizes / unit) * unit;
}

Tensor running_total(const Call& call, Op op, const Operand& x, std::optional<int> axis,
                     CumulativeOptions options) {
    const Tensor& given = x.tensor(call.op());
    const Tensor line = axis ? given : call.reshape(given, {given.size()});
    const int along = resolve_axis(call.op(), axis.value_or(0), line.shape());
    const DType dtype = dtype_of_total(line.dtype());
    const CombinerPtr combiner = plain_combiner(op, widened(dtype));
    Tensor scanned = line.shape(along) == 1 ? call.cast(line, dtype)
                                            : call.add(graph::Scan{along, combiner}, {&line, 1},
                                                       {{dtype, line.shape()}});
    if (!options.include_initial) return scanned;
    Shape first = line.shape();
    first[along] = 1;
    return concat({call.constant(combiner->identity[0].cast(dtype), first, line.device()), scanned},
                  along);
}

}  // namespace

Tensor sum(const Operand& x, const Axes& axes, ReduceOptions options) {
    return total(Op::add, {"sum", x, axes, options});
}
Tensor prod(const Operand& x, const Axes& axes, ReduceOptions options) {
    return total(Op::multiply, {"prod", x, axes, options});
}

Tensor mean(const Operand& x, const Axes& axes, ReduceOptions options) {
    const Reduction reduction("mean", x, axes, options);
    const Call& call = reduction.call;
    const DType dtype = as_float(reduction.input.dtype());
    const Tensor total = reduction.reduce(Op::add, call.cast(reduction.input, widened(dtype)));
    return call.cast(call.apply(Op::divide, {total, call.constant_like(reduction.length(), total)}),
                     dtype);
}

Tensor var(const Operand& x, const Axes& axes, VarianceOptions options) {
    const Reduction reduction("var", x, axes, {options.keepdims});
    const Tensor squares = deviations_in(reduction, axes).sum_of_squares();
    return reduction.finish(per_degree_of_freedom(reduction, squares, options.correction));
}

Tensor std(const Operand& x, const Axes& axes, VarianceOptions options) {
    const Reduction reduction("std", x, axes, {options.keepdims});
    const auto [total, unit] = deviations_in(reduction, axes).scaled_sum_of_squares();
    return reduction.finish(
        square_root(per_degree_of_freedom(reduction, total, options.correction)) * unit);
}

Tensor vector_norm(const Operand& x, const Axes& axes, VectorNormOptions options) {
    const Reduction reduction("vector_norm", x, axes, {options.keepdims});
    const double order = options.ord;
    if (std::isnan(order)) throw ValueError("vector_norm: the order is NaN");
    if (order == 2) {
        const SumOfSquares squares(reduction.call, reduction.as_wide_floats(), axes);
        return reduction.finish(square_root(squares.total) * squares.unit);
    }
    if (order == 0) return reduction.finish(count_nonzero(x, axes));
    const Tensor sizes = abs(reduction.as_wide_floats());
    if (order == 1) return reduction.finish(reduction.reduce(Op::add, sizes));
    if (std::isinf(order))
        return reduction.finish(
            relu(reduction.reduce(order > 0 ? Op::maximum : Op::minimum, sizes)));
    return reduction.finish(norm_by_powers({"vector_norm", x, axes, keepdims}, sizes, order));
}

Tensor min(const Operand& x, const Axes& axes, ReduceOptions options) {
    return extreme(Op::minimum, {"min", x, axes, options});
}

Tensor max(const Operand& x, const Axes& axes, ReduceOptions options) {
    return extreme(Op::maximum, {"max", x, axes, options});
}

Tensor ptp(const Operand& x, const Axes& axes, ReduceOptions options) {
    const Call call("ptp", x);
    return max(x, axes, options) - min(x, axes, options);
}

Tensor all(const Operand& x, const Axes& axes, ReduceOptions options) {
    return truth(Op::minimum, {"all", x, axes, options});
}
Tensor any(const Operand& x, const Axes& axes, ReduceOptions options) {
    return truth(Op::maximum, {"any", x, axes, options});
}

Tensor count_nonzero(const Operand& x, const Axes& axes, ReduceOptions options) {
    const Reduction reduction("count_nonzero", x, axes, options);
    const Tensor flags = astype(astype(x, bool_), position_dtype(reduction.length()));
    return astype(reduction.reduce(Op::add, flags), int64);
}

Tensor argmin(const Operand& x, const Axes& axes, ReduceOptions options) {
    return position_of_extreme(Op::minimum, {"argmin", x, axes, options});
}

Tensor argmax(const Operand& x, const Axes& axes, ReduceOptions options) {
    return position_of_extreme(Op::maximum, {"argmax", x, axes, options});
}

Tensor softmax(const Operand& x, const Axes& axes) {
    const Reduction rows("softmax", x, axes, keepdims);
    const Call& call = rows.call;
    require_kind(call, ir::Domain::ordered, rows.input.dtype());
    const DType dtype = as_float(rows.input.dtype());
    const auto [peak, total, shifted, weights] =
        Exponentials(rows, longest_row_on_chip(rows.input));
    // One division a row, in place of one an element.
    const Tensor scale = call.apply(Op::divide, {call.constant_like(1, total), total});
    return call.cast(call.apply(Op::multiply, {weights, call.expand(scale, weights.shape())}),
                     dtype);
}

Tensor log_softmax(const Operand& x, const Axes& axes) {
    const Reduction rows("log_softmax", x, axes, keepdims);
    require_kind(rows.call, ir::Domain::ordered, rows.input.dtype());
    const Exponentials sums(rows, longest_row_on_chip(rows.input));
    return astype(sums.shifted - log(sums.total), as_float(rows.input.dtype()));
}

Tensor logsumexp(const Operand& x, const Axes& axes, ReduceOptions options) {
    const Reduction result("logsumexp", x, axes, options);
    const Reduction rows("logsumexp", x, axes, keepdims);
    require_kind(rows.call, ir::Domain::ordered, rows.input.dtype());
    const Exponentials sums(rows, longest_row_at_hand(rows.input));
    return result.finish(where(isfinite(sums.peak), sums.peak + log(sums.total), sums.peak));
}

Tensor cumulative_sum(const Operand& x, std::optional<Axis> axis, CumulativeOptions options) {
    return running_total({"cumulative_sum", x}, Op::add, x, axis, options);
}

Tensor cumulative_prod(const Operand& x, std::optional<Axis> axis, CumulativeOptions options) {
    return running_total({"cumulative_prod", x}, Op::multiply, x, axis, options);
}

FUSILE_FIELDS(ReduceOptions, keepdims)
FUSILE_FIELDS(VarianceOptions, correction, keepdims)
FUSILE_FIELDS(VectorNormOptions, ord, keepdims)
FUSILE_FIELDS(CumulativeOptions, include_initial)

FUSILE_OP(sum, "x, /, axis=None", "The sum. Bool and narrow integers widen to 64 bits.");
FUSILE_OP(prod, "x, /, axis=None", "The product. Bool and narrow integers widen to 64 bits.");
FUSILE_OP(mean, "x, /, axis=None", "The mean, which is NaN for no elements.");
FUSILE_OP(var, "x, /, axis=None", "The variance. A `correction` of 1 gives a sample's.");
FUSILE_OP(std, "x, /, axis=None", "The standard deviation. A `correction` of 1 gives a sample's.");
FUSILE_OP(vector_norm, "x, /, axis=None", "The norm of order `ord`, which may be infinite.");
FUSILE_OP(min, "x, /, axis=None", "The least element. NaN propagates.");
FUSILE_OP(max, "x, /, axis=None", "The greatest element. NaN propagates.");
FUSILE_OP(ptp, "x, /, axis=None", "`max - min`.");
FUSILE_OP(all, "x, /, axis=None", "Whether no element is zero.");
FUSILE_OP(any, "x, /, axis=None", "Whether some element is not zero.");
FUSILE_OP(count_nonzero, "x, /, axis=None", "How many elements are not zero.");
FUSILE_OP(argmin, "x, /, axis=None", "The position of the first least element. NaN wins.");
FUSILE_OP(argmax, "x, /, axis=None", "The position of the first greatest element. NaN wins.");
FUSILE_OP(softmax, "x, /, axis=-1", "`exp(x) / sum(exp(x))`, without overflow.");
FUSILE_OP(log_softmax, "x, /, axis=-1", "`x - logsumexp(x)`.");
FUSILE_OP(logsumexp, "x, /, axis=None", "`log(sum(exp(x)))`, without overflow.");
FUSILE_OP(cumulative_sum, "x, /, axis=None", "Running sums. Without an axis, `x` is flattened.");
FUSILE_OP(cumulative_prod, "x, /, axis=None",
          "Running products. Without an axis, `x` is flattened.");

}  // namespace fusile
