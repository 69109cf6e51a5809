#include <fusile/reductions.hpp>

#include <algorithm>
#include <cmath>

#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/math.hpp>

#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "ops/composite.hpp"
#include "ops/moments.hpp"
#include "ops/reduction.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

using ir::Op;

Tensor extreme(Op op, const Reduction& reduction) {
    require_kind(reduction.call, ir::Domain::ordered, reduction.input.dtype());
    const DType dtype = reduction.input.dtype();
    const Tensor wide = reduction.call.cast(reduction.input, widened(dtype));
    return reduction.call.cast(reduction.pick(plain_combiner(op, wide.dtype()), {wide})[0], dtype);
}

Tensor position_of_extreme(Op op, const Reduction& reduction) {
    require_kind(reduction.call, ir::Domain::ordered, reduction.input.dtype());
    const Tensor values = reduction.call.cast(reduction.input, widened(reduction.input.dtype()));
    const Tensor positions = reduction.positions();
    const CombinerPtr combiner = winner_combiner(op, values.dtype(), positions.dtype());
    return reduction.call.cast(reduction.pick(combiner, {values, positions})[1], int64);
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

Tensor per_degree_of_freedom(const Call& call, const Tensor& squares, const Dim& length,
                             double correction) {
    if (std::isnan(correction)) return call.constant_like(correction, squares);
    const auto limit = static_cast<double>(max_elements);
    const auto whole = static_cast<std::int64_t>(std::clamp(std::floor(correction), -limit, limit));
    const double fraction = correction - static_cast<double>(whole);
    const Dim least = std::max<std::int64_t>(whole + 1, 1);

    // Counted up from the least that is positive, so that nothing cancels.
    const Tensor freedom = fraction == 0
                               ? call.size_like(length - whole, squares)
                               : call.size_like(length - whole - 1, squares) + (1 - fraction);
    if (known_at_most(least, length)) return squares / freedom;
    return where(call.size_like(length - least, squares) >= 0, squares / freedom, std::nan(""));
}

const std::vector<int>& axes_of(const Application& x) { return x.get<std::vector<int>>("axes"); }

// These composites take floats or complex numbers, and keep the axes.
graph::TensorType real_for_each_row(const Application& x) {
    require_dtype(x.call, x[0], as_float(x[0].dtype()));
    return {real_like(x[0].dtype()), Reduction(x.call, x[0], axes_of(x), keepdims).shape()};
}

Tensor var_in_steps(const Application& x) {
    const Reduction rows(x.call, x[0], axes_of(x), keepdims);
    const Deviations deviations(x.call, rows.as_wide_floats(), rows.axes(), x[0].dtype(), x.target);
    return rows.finish(per_degree_of_freedom(x.call, deviations.sum_of_squares(), rows.length(),
                                             x.get<double>("correction")));
}

Tensor std_in_steps(const Application& x) {
    const Reduction rows(x.call, x[0], axes_of(x), keepdims);
    const Deviations deviations(x.call, rows.as_wide_floats(), rows.axes(), x[0].dtype(), x.target);
    const auto [total, unit] = deviations.scaled_sum_of_squares();
    const double correction = x.get<double>("correction");
    return rows.finish(
        square_root(per_degree_of_freedom(x.call, total, rows.length(), correction)) * unit);
}

Tensor euclidean_norm_in_steps(const Application& x) {
    const Reduction rows(x.call, x[0], axes_of(x), keepdims);
    const SumOfSquares squares(x.call, rows.as_wide_floats(), rows.axes());
    return rows.finish(square_root(squares.total) * squares.unit);
}

const auto& var_op =
    graph::define_composite({.name = "var",
                             .attributes = {{"axes", std::vector{-1}}, {"correction", 0.0}},
                             .result_type = real_for_each_row,
                             .decompose = var_in_steps,
                             .is_stored = always_stored});
const auto& std_op =
    graph::define_composite({.name = "std",
                             .attributes = {{"axes", std::vector{-1}}, {"correction", 0.0}},
                             .result_type = real_for_each_row,
                             .decompose = std_in_steps,
                             .is_stored = always_stored});
// Of order 2.
const auto& vector_norm_op = graph::define_composite({.name = "vector_norm",
                                                      .attributes = {{"axes", std::vector{-1}}},
                                                      .result_type = real_for_each_row,
                                                      .decompose = euclidean_norm_in_steps,
                                                      .is_stored = always_stored});

Tensor statistic(const Reduction& rows, graph::Composite composite) {
    const Tensor values = rows.as_floats();
    return rows.finish(add_composite(rows.call, std::move(composite), {&values, 1}));
}

// The sizes are scaled by the dominant one, so no power overflows, and those that underflow do not
// matter.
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
    const Tensor line = axis ? given : call.reshape(given, {given.count()});
    const int along = resolve_axis(call.op(), axis.value_or(0), line.dims());
    const bool is_extreme = op == Op::minimum || op == Op::maximum;
    if (is_extreme) require_kind(call, ir::Domain::ordered, line.dtype());
    const DType dtype = is_extreme ? line.dtype() : dtype_of_total(line.dtype());
    const CombinerPtr combiner = plain_combiner(op, in_whole_words(dtype));
    Tensor scanned = known_equal(line.dim(along), 1) ? call.cast(line, dtype)
                                                     : call.add(graph::Scan{along, combiner},
                                                                {&line, 1}, {{dtype, line.dims()}});
    if (!options.include_initial) return scanned;
    Dims first = line.dims();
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
    return call.cast(call.apply(Op::divide, {total, call.size_like(reduction.length(), total)}),
                     dtype);
}

Tensor var(const Operand& x, const Axes& axes, VarianceOptions options) {
    const Reduction reduction("var", x, axes, {options.keepdims});
    return statistic(reduction, {&var_op, {reduction.axes(), options.correction}});
}

Tensor std(const Operand& x, const Axes& axes, VarianceOptions options) {
    const Reduction reduction("std", x, axes, {options.keepdims});
    return statistic(reduction, {&std_op, {reduction.axes(), options.correction}});
}

Tensor vector_norm(const Operand& x, const Axes& axes, VectorNormOptions options) {
    const Reduction reduction("vector_norm", x, axes, {options.keepdims});
    const double order = options.ord;
    if (std::isnan(order)) throw ValueError("vector_norm: the order is NaN");
    if (order == 2) return statistic(reduction, {&vector_norm_op, {reduction.axes()}});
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

Tensor cumulative_sum(const Operand& x, std::optional<Axis> axis, CumulativeOptions options) {
    return running_total({"cumulative_sum", x}, Op::add, x, axis, options);
}

Tensor cumulative_prod(const Operand& x, std::optional<Axis> axis, CumulativeOptions options) {
    return running_total({"cumulative_prod", x}, Op::multiply, x, axis, options);
}

Tensor cumulative_min(const Operand& x, std::optional<Axis> axis) {
    return running_total({"cumulative_min", x}, Op::minimum, x, axis, {});
}

Tensor cumulative_max(const Operand& x, std::optional<Axis> axis) {
    return running_total({"cumulative_max", x}, Op::maximum, x, axis, {});
}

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
FUSILE_OP(cumulative_sum, "x, /, axis=None", "Running sums. Without an axis, `x` is flattened.");
FUSILE_OP(cumulative_prod, "x, /, axis=None",
          "Running products. Without an axis, `x` is flattened.");
FUSILE_OP(cumulative_min, "x, /, axis=None", "The least element so far. NaN propagates.");
FUSILE_OP(cumulative_max, "x, /, axis=None", "The greatest element so far. NaN propagates.");

}  // namespace fusile
