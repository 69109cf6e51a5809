#include <fusile/statistics.hpp>

#include <cmath>
#include <numeric>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/sorting.hpp>
#include <fusile/transforms/flat.hpp>

#include "api/weak.hpp"
#include "base/types/error.hpp"
#include "ops/gathering.hpp"
#include "ops/reduction.hpp"
#include "ops/selection.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

// Up to this length a row may be sorted by a network, which drops what a fixed rank does not need.
constexpr std::int64_t max_row_for_fixed_ranks = 32;

// The reduced axes, as one last axis.
Tensor as_rows(const Reduction& reduction) {
    const std::vector<int>& axes = reduction.axes();
    std::vector<int> last(axes.size());
    std::iota(last.begin(), last.end(), -static_cast<int>(axes.size()));
    const Tensor moved = moveaxis(reduction.input, axes, last);
    Dims shape(moved.dims().begin(), moved.dims().end() - std::ssize(axes));
    shape.push_back(reduction.length());
    return reduction.call.reshape(moved, shape);
}

// Equal ends give that value, even if it is infinite.
Tensor blend(const Tensor& low, const Tensor& high, const Operand& share) {
    const Tensor span = high - low;
    const Tensor between =
        where(isfinite(span), fma(span, share, low), low + (high * share - low * share));
    return where(isinf(low) && !isinf(high), low, where(low == high, low, between));
}

// Where the quantile lies, as a rank that is whole unless two elements are to be blended.
template <class Real>
Real rank_by(QuantileMethod method, const Real& rank) {
    using std::ceil, std::floor, std::rint;
    switch (method) {
    case QuantileMethod::lower: return floor(rank);
    case QuantileMethod::higher: return ceil(rank);
    case QuantileMethod::nearest: return rint(rank);
    case QuantileMethod::midpoint: return (floor(rank) + ceil(rank)) / 2;
    case QuantileMethod::linear: break;
    }
    return rank;
}

// These two put the quantiles along the last axis.
Tensor fixed_quantile(const Call& call, const Tensor& rows, DType dtype, double rank) {
    const auto low = static_cast<std::int64_t>(rank);
    const std::int64_t count = rank == std::floor(rank) ? 1 : 2;
    const Tensor ends = call.cast(
        known_at_most(rows.dim(-1), max_row_for_fixed_ranks)
            ? narrow(sort(rows), -1, low, count)
            : order_statistics(call, rows, call.iota(int64, {count}, rows.device(), {low})),
        dtype);
    return count == 1
               ? ends
               : blend(narrow(ends, -1, 0, 1), narrow(ends, -1, 1, 1), rank - std::floor(rank));
}

Tensor traced_quantiles(const Call& call, const Tensor& rows, DType dtype, const Tensor& shares,
                        QuantileMethod method) {
    const Dim last = rows.dim(-1) - 1;
    const Tensor is_valid = shares >= 0 && shares <= 1;
    const Tensor ranks = rank_by(method, where(is_valid, shares, 0) * last);
    const Tensor low = minimum(astype(ranks, int64), last);
    const Tensor high = minimum(low + 1, last);
    const std::vector<Tensor> ends =
        split(call.cast(order_statistics(call, rows, concat({low, high})), dtype), 2, -1);
    const Tensor share = call.cast(ranks - floor(ranks), dtype);
    const Tensor is_whole = share == 0 && !isfinite(ends[1] - ends[0]);
    return where(is_valid, where(is_whole, ends[0], blend(ends[0], ends[1], share)), std::nan(""));
}

Tensor quantiles_of(const Reduction& reduction, const Operand& q, QuantileMethod method) {
    const Call& call = reduction.call;
    require_kind(call, ir::Domain::ordered, reduction.input.dtype());
    require_kind(call, ir::Domain::ordered, common_dtype(call, {&q}));
    const DType dtype = as_float(reduction.input.dtype());
    const Tensor rows = as_rows(reduction);
    const Dim& length = rows.dim(-1);
    Dims shape = q.number() ? Dims() : q.tensor(call.op()).dims();
    const Dim count = element_count(shape);
    const double share = Number::from(q.number().value_or(0), float64).as_double();
    if (!(share >= 0 && share <= 1)) fail<ValueError>("{}: q is {}; use 0 to 1", call.op(), share);
    const Tensor shares = call.reshape(
        conform(call, q, wide_dtype(float64, rows.device()), {rows.device(), shape}), {count});
    shape.insert(shape.end(), reduction.shape().begin(), reduction.shape().end());
    if (is_empty(rows) || is_zero(count)) return full(shape, std::nan(""), dtype, rows.device());

    Tensor found =
        q.number() && !length.is_symbolic()
            ? fixed_quantile(call, rows, widened(dtype),
                             rank_by(method, share * static_cast<double>(length.value() - 1)))
            : traced_quantiles(call, rows, widened(dtype), shares, method);
    if (is_float(rows.dtype())) found = where(any(isnan(rows), -1, keepdims), std::nan(""), found);
    return call.reshape(call.cast(moveaxis(found, -1, 0), dtype), shape);
}

Tensor count_into_bins(const Call& call, const Tensor& places, const Dim& bins,
                       const std::optional<Tensor>& weights, graph::BadIndex bad_index) {
    if (weights && weights->dims() != places.dims()) {
        fail<ShapeError>("{}: the weights have shape {}, and the elements {}", call.op(),
                         format_shape(weights->dims()), format_shape(places.dims()));
    }
    const Dims line = {places.count()};
    const Tensor amounts = !weights ? ones(line, position_dtype(line[0]), places.device())
                           : is_inexact(weights->dtype())
                               ? call.reshape(*weights, line)
                               : astype(call.reshape(*weights, line), int64);
    Tensor totals = zeros({bins}, amounts.dtype(), places.device());
    if (!is_empty(places)) {
        if (is_zero(bins)) refuse_empty_axis(call, totals, 0);
        totals = scatter_values(call, {0, graph::Merge::add, bad_index}, totals,
                                call.reshape(places, line), amounts);
    }
    return weights ? totals : astype(totals, int64);
}

Tensor equal_edges(const Call& call, const Tensor& x, const Dim& bins,
                   const std::optional<std::vector<double>>& range) {
    if (exceeds(1, bins))
        fail<ValueError>("{}: {} bins were asked for; use 1 or more", call.op(), bins);
    if (range || is_empty(x)) {
        const std::vector<double> ends = range.value_or(std::vector{0.0, 1.0});
        if (ends.size() != 2 || !(ends[0] <= ends[1]) || !std::isfinite(ends[1] - ends[0]))
            fail<ValueError>("{}: the range must be two finite numbers in order", call.op());
        const double margin = ends[0] == ends[1] ? 0.5 : 0;
        return linspace(ends[0] - margin, ends[1] + margin, bins + 1, {x.dtype()}, x.device());
    }
    const Tensor low = min(where(isfinite(x), x, HUGE_VAL));
    const Tensor high = max(where(isfinite(x), x, -HUGE_VAL));
    const Tensor margin = astype(low == high, x.dtype()) / 2;
    return linspace(where(low > high, 0, low - margin), where(low > high, 1, high + margin),
                    bins + 1);
}

// Rounding may put an element one bin off, which the edges themselves then settle.
Tensor place_in_equal_bins(const Call& call, const Tensor& x, const Tensor& edges) {
    const Dim bins = edges.dim(0) - 1;
    const auto edge = [&](const Tensor& place) { return take_unchecked(call, edges, place, 0); };
    const Tensor low = call.reshape(narrow(edges, 0, 0, 1), {}) / 2;
    const Tensor high = call.reshape(narrow(edges, 0, bins, 1), {}) / 2;
    const Tensor guess =
        clip(astype((x / 2 - low) / (high - low) * bins, position_dtype(bins + 1)), 0, bins - 1);
    return where(x < edge(guess), guess - 1, where(x >= edge(guess + 1), guess + 1, guess));
}

}  // namespace

Tensor quantile(const Operand& x, const Operand& q, const Axes& axes, QuantileOptions options) {
    return quantiles_of({"quantile", x, axes, {options.keepdims}}, q, options.method);
}

Tensor median(const Operand& x, const Axes& axes, ReduceOptions options) {
    return quantiles_of({"median", x, axes, options}, 0.5, QuantileMethod::linear);
}

Histogram histogram(const Operand& x, const Operand& bins, const HistogramOptions& options) {
    const Call call("histogram", x);
    const Tensor& given = x.tensor(call.op());
    require_kind(call, ir::Domain::ordered, given.dtype());
    if (bins.number()) require_kind(call, ir::Domain::integers, bins.number()->dtype());
    const std::optional<Dim> count = as_size(call, bins);
    // Wide integers would be rounded in float32.
    const DType dtype = is_integer(given.dtype()) && itemsize(given.dtype()) > 2
                            ? wide_dtype(float64, given.device())
                            : widened(as_float(common_dtype(call, {&x, &bins})));
    const Tensor values = call.cast(call.detach(given), dtype);
    const Tensor edges =
        count ? equal_edges(call, values, *count, options.range) : astype(bins, dtype);
    require_ndim(call, edges, 1, 1);
    const Dim last = edges.dim(0) - 1;
    if (exceeds(1, last)) fail<ShapeError>("histogram: {} edges make no bin", edges.dim(0));

    const Tensor places = count ? place_in_equal_bins(call, values, edges)
                                : searchsorted(edges, values, {Side::right}) - 1;
    const auto edge = [&](const Dim& place) {
        return call.reshape(narrow(edges, 0, place, 1), {});
    };
    const Tensor is_inside = values >= edge(0) && values <= edge(last);
    const Tensor counts = count_into_bins(call, where(is_inside, minimum(places, last - 1), last),
                                          last, options.weights, graph::BadIndex::ignored);
    return {options.density ? counts / diff(edges) / sum(counts) : counts, edges};
}

Tensor bincount(const Operand& x, const BincountOptions& options) {
    const Call call("bincount", x);
    const Tensor& given = x.tensor(call.op());
    const Tensor places = given.dtype() == bool_ ? astype(x, int32) : given;
    require_kind(call, ir::Domain::integers, places.dtype());
    if (options.minlength < 0 || exceeds(0, options.length.value_or(0)))
        throw ValueError("bincount: the length is negative");
    const auto needed = [&] {
        return is_empty(places)
                   ? 0
                   : max(as_signed_indices(places, max_elements)).item<std::int64_t>() + 1;
    };
    const Dim length = Dim::max(options.length ? *options.length : needed(), options.minlength);
    return count_into_bins(call, places, length, options.weights,
                           graph::BadIndex::reported_if_negative_too);
}

Tensor interp(const Operand& x, const Operand& xp, const Operand& fp, InterpOptions options) {
    const Call call("interp", x);
    const Tensor& knots = xp.tensor(call.op());
    require_ndim(call, knots, 1, 1);
    if (fp.tensor(call.op()).dims() != knots.dims() || is_empty(knots)) {
        fail<ShapeError>("interp: the points have shapes {} and {}, and need one that is not empty",
                         format_shape(knots.dims()), format_shape(fp.tensor(call.op()).dims()));
    }
    const DType dtype = as_float(common_dtype(call, {&x, &xp, &fp}));
    require_kind(call, ir::Domain::ordered, common_dtype(call, {&x, &xp}));
    const DType real = real_like(widened(dtype));
    const Tensor at =
        conform(call, x, real, {knots.device(), x.number() ? Dims() : x.tensor(call.op()).dims()});
    const Tensor xs = call.cast(knots, real);
    const Tensor ys = astype(fp, widened(dtype));
    const Dim last = knots.dim(0) - 1;

    const Tensor after = searchsorted(xs, at, {Side::right});
    const Tensor low = maximum(after - 1, 0);
    const Tensor high = minimum(after, last);
    const auto of = [&](const Tensor& line, const Tensor& place) {
        return take_unchecked(call, line, place, 0);
    };
    const Tensor is_beyond = low == high;
    const Tensor share = (at - of(xs, low)) / where(is_beyond, 1, of(xs, high) - of(xs, low));
    const Tensor rise = of(ys, high) - of(ys, low);
    const Tensor is_flat =
        is_beyond || of(ys, high) == of(ys, low) || (share == 0 && !isfinite(rise));
    Tensor result =
        where(is_flat && !isfinite(share * rise), of(ys, low), of(ys, low) + share * rise);
    if (options.left) result = where(after == 0, *options.left, result);
    if (options.right) result = where(is_beyond && at > of(xs, high), *options.right, result);
    return call.cast(where(isnan(at), at, result), dtype);
}

FUSILE_ENUMERATORS(QuantileMethod, linear, lower, higher, nearest, midpoint)
FUSILE_FIELDS(QuantileOptions, method, keepdims)
FUSILE_FIELDS(HistogramOptions, range, weights, density)
FUSILE_FIELDS(BincountOptions, weights, minlength, length)
FUSILE_FIELDS(InterpOptions, left, right)

FUSILE_OP(quantile, "x, q, /, axis=None", "The value that a share `q` of the elements lie below.");
FUSILE_OP(median, "x, /, axis=None", "The middle element, or the mean of the middle two.");
FUSILE_OP(histogram, "x, /, bins=10 -> Histogram(counts, edges)",
          "How many elements lie in each bin. `bins` is their number, or their edges.");
FUSILE_OP(bincount, "x, /, weights, minlength", "How often each whole number occurs.");
FUSILE_OP(interp, "x, xp, fp, /", "The polyline through the points `xp` and `fp`, at `x`.");

}  // namespace fusile
