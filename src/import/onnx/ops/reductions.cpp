// Reductions and running totals. Unlike Fusile's own, they keep the dtype of integers.

#include <algorithm>
#include <cmath>

#include <fusile/lambda.hpp>

#include "base/types/number.hpp"
#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

using Reducer = Tensor (*)(const Tensor& x, const std::vector<int>& axes);

template <Reducer reducer>
Results reduction(const NodeCall& x) {
    const Tensor given = x[0];
    std::vector<int> axes = checked_axes(x.sizes(1, "axes").value_or(Dims()), given.ndim());
    if (axes.empty() && !x.flag("noop_with_empty_axes")) axes = axes_between(0, given.ndim());
    const Tensor kept = astype(reducer(given, axes), given.dtype());
    return x.flag("keepdims", true) ? kept : squeeze(kept, axes);
}

Dim reduced_count(const Tensor& x, const std::vector<int>& axes) {
    Dim count = 1;
    for (const int axis : axes) count *= x.dim(axis);
    return count;
}

Tensor sum_of(const Tensor& x, const std::vector<int>& axes) { return sum(x, axes, keepdims); }
Tensor prod_of(const Tensor& x, const std::vector<int>& axes) { return prod(x, axes, keepdims); }
Tensor l1_of(const Tensor& x, const std::vector<int>& axes) { return sum_of(abs(x), axes); }
Tensor squares_of(const Tensor& x, const std::vector<int>& axes) {
    return sum_of(square(wide(x)), axes);
}
Tensor l2_of(const Tensor& x, const std::vector<int>& axes) { return sqrt(squares_of(x, axes)); }
Tensor log_sum_of(const Tensor& x, const std::vector<int>& axes) {
    return log(sum_of(wide(x), axes));
}
Tensor log_sum_exp_of(const Tensor& x, const std::vector<int>& axes) {
    return logsumexp(x, axes, keepdims);
}

Tensor mean_of(const Tensor& x, const std::vector<int>& axes) {
    return is_inexact(x.dtype()) ? mean(x, axes, keepdims)
                                 : quotient(sum_of(x, axes), reduced_count(x, axes));
}

// The extreme of nothing is the dtype's other one.
template <bool is_max>
Tensor extreme_of(const Tensor& x, const std::vector<int>& axes) {
    if (!is_zero(reduced_count(x, axes)))
        return is_max ? max(x, axes, keepdims) : min(x, axes, keepdims);
    const Tensor far = full(sum_of(x, axes).dims(), is_max ? -INFINITY : INFINITY, float32);
    return x.dtype() == bool_ ? far > 0 : far;
}

// Models multiply the extents of a shape.
Results reduce_prod_node(const NodeCall& x) {
    Results product = reduction<prod_of>(x);
    const Dims shape = product[0].dims();
    if (x.value(0).known() == nullptr || x.value(0).dtype() != int64 || element_count(shape) != 1)
        return product;
    Dim total = 1;
    for (const Dim& factor : x.sizes(0)) total *= factor;
    return HostArray{int64, shape.values(), {total}};
}

template <Tensor (*find)(const Operand&, const Axes&, ReduceOptions)>
Results arg_extreme(const NodeCall& x) {
    const int axis = x.axis(0);
    const ReduceOptions options{x.flag("keepdims", true)};
    if (!x.flag("select_last_index")) return find(x[0], axis, options);
    return (x[0].dim(axis) - 1) - find(flip(x[0], axis), axis, options);
}

template <Tensor (*accumulate)(const Operand&, std::optional<Axis>, CumulativeOptions)>
Results cumulative(const NodeCall& x) {
    const Tensor given = x[0];
    const int axis = checked_axis(x.size(1), given.ndim());
    const auto oriented = [&](const Tensor& y) { return x.flag("reverse") ? flip(y, axis) : y; };
    const Tensor totals = accumulate(oriented(given), axis, {x.flag("exclusive")});
    return astype(oriented(narrow(totals, axis, 0, given.dim(axis))), given.dtype());
}

Results log_cum_sum_exp_node(const NodeCall& x) {
    const Tensor given = wide(x[0]);
    const auto add_logs = [](const auto& a, const auto& b) { return logaddexp(a, b); };
    return astype(given.dtype() == float64
                      ? associative_scan<double>(add_logs, -INFINITY, given, x.axis(0))
                      : associative_scan<float>(add_logs, -INFINITY, given, x.axis(0)),
                  x[0].dtype());
}

}  // namespace

Ops reduction_ops() {
    constexpr const char* of_reductions = "axes keepdims noop_with_empty_axes";
    return {
        {"ArgMax", arg_extreme<argmax>, "axis keepdims select_last_index"},
        {"ArgMin", arg_extreme<argmin>, "axis keepdims select_last_index"},
        {"CumProd", cumulative<cumulative_prod>, "exclusive reverse"},
        {"CumSum", cumulative<cumulative_sum>, "exclusive reverse"},
        {"LogCumSumExp", log_cum_sum_exp_node, "axis"},
        {"ReduceL1", reduction<l1_of>, of_reductions},
        {"ReduceL2", reduction<l2_of>, of_reductions},
        {"ReduceLogSum", reduction<log_sum_of>, of_reductions},
        {"ReduceLogSumExp", reduction<log_sum_exp_of>, of_reductions},
        {"ReduceMax", reduction<extreme_of<true>>, of_reductions},
        {"ReduceMean", reduction<mean_of>, of_reductions},
        {"ReduceMin", reduction<extreme_of<false>>, of_reductions},
        {"ReduceProd", reduce_prod_node, of_reductions},
        {"ReduceSum", reduction<sum_of>, of_reductions},
        {"ReduceSumSquare", reduction<squares_of>, of_reductions},
    };
}

}  // namespace fusile::onnx
