#include <fusile/sorting.hpp>

#include <cmath>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/indexing.hpp>
#include <fusile/reductions.hpp>

#include "api/promotion.hpp"
#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "ops/composite.hpp"
#include "ops/gathering.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

TopK sort_rows(const Call& call, const Tensor& x, bool is_descending, bool wants_order) {
    if (is_empty(x) || known_equal(x.dim(-1), 1)) return {x, zeros_like(x, int64)};
    if (is_complex(x.dtype())) {
        const auto in_order_of = [&](const Tensor& order, const Tensor& values) {
            return take_along_unchecked(call, values, order, -1);
        };
        // The sort is stable, so the last key decides and the earlier one breaks its ties.
        const Tensor first = sort_rows(call, imag(x), is_descending, true).indices;
        const Tensor reals = in_order_of(first, where(isnan(x), std::nan(""), real(x)));
        const Tensor order =
            in_order_of(sort_rows(call, reals, is_descending, true).indices, first);
        return {in_order_of(order, x), order};
    }
    std::vector<graph::TensorType> types{{x.dtype(), x.dims()}};
    if (wants_order || awaits_transform({&x, 1})) types.push_back({int64, x.dims()});
    const Tensor values = call.add(graph::Sort{is_descending}, {&x, 1}, std::move(types));
    return {values, wants_order ? tensor_of(node_of(values), 1) : Tensor()};
}

graph::TensorType sorted_type(const Application& x) {
    require_ndim(x.call, x[0], 1);
    return {x[0].dtype(), x[0].dims()};
}

Tensor sort_values(const Application& x) {
    return sort_rows(x.call, x[0], x.get<bool>("descending"), false).values;
}

// Along the last axis. Only a derivative needs the order as well.
const auto& sort_op = graph::define_composite({.name = "sort_values",
                                               .attributes = {{"descending", false}},
                                               .result_type = sorted_type,
                                               .decompose = sort_values,
                                               .is_stored = always_stored});

// Whether `a` sorts before `b`.
Tensor precedes(const Tensor& a, const Tensor& b) {
    return is_float(a.dtype()) ? !(a >= b || isnan(a)) : a < b;
}

graph::TensorType search_type(const Application& x) {
    require_ndim(x.call, x[0], 1, 1);
    require_kind(x.call, ir::Domain::ordered, x[0].dtype());
    require_dtype(x.call, x[1], x[0].dtype());
    return {int64, x[1].dims()};
}

// Every search halves the same lengths, so it is a chain of gathers with no branch. There are
// enough for the longest line, and for a shorter one the spare steps are 0.
Tensor search_in_steps(const Application& x) {
    const Tensor& line = x[0];
    const Tensor& wanted = x[1];
    const Dim& length = line.dim(0);
    Tensor place = zeros_like(wanted, position_dtype(length));
    if (is_zero(length)) return astype(place, int64);
    const std::int64_t halvings = room_for(ceil_log2(Dim::max(length, 1)));
    const auto left_after = [&](std::int64_t passes) -> Dim {
        return passes > halvings ? 0 : ceil_div(length, std::int64_t{1} << passes);
    };
    for (std::int64_t pass = 0; pass <= halvings; ++pass) {
        const Dim step = left_after(pass) - left_after(pass + 1);
        const Tensor probe =
            take_unchecked(x.call, line, place + x.call.size_like(step - 1, place), 0);
        place = where(x.get<bool>("is_right") ? !precedes(wanted, probe) : precedes(probe, wanted),
                      place + x.call.size_like(step, place), place);
    }
    return astype(place, int64);
}

const auto& searchsorted_op = graph::define_composite({.name = "searchsorted",
                                                       .attributes = {{"is_right", false}},
                                                       .least_operands = 2,
                                                       .result_type = search_type,
                                                       .decompose = search_in_steps});

// All the elements in order, as runs of equal ones.
class Runs {
public:
    Runs(const Call& call, const Operand& x, bool wants_order)
        : call_(call),
          shape_(x.tensor(call.op()).dims()),
          sorted_(sort_rows(call, reshape(x, {x.tensor(call.op()).count()}), false, wants_order)) {
        const Tensor position = call.positions(sorted_.values, 0);
        is_start_ = position == 0 ||
                    sorted_.values != take_unchecked(call, sorted_.values, position - 1, 0);
        starts_ = flat_nonzero(call, is_start_);
    }

    Tensor values() const { return take_unchecked(call_, sorted_.values, starts_, 0); }
    Tensor indices() const { return take_unchecked(call_, sorted_.indices, starts_, 0); }

    Tensor counts() const {
        const Tensor ends = take(starts_, call_.positions(starts_, 0) + 1, 0,
                                 {IndexMode::fill, sorted_.values.count().value()});
        return astype(ends - starts_, int64);
    }

    Tensor inverse() const {
        const Tensor room = call_.empty({int64, is_start_.dims()}, is_start_.device());
        return reshape(set_distinct(call_, room, sorted_.indices, cumulative_sum(is_start_) - 1),
                       shape_);
    }

private:
    const Call& call_;
    Dims shape_;
    TopK sorted_;
    Tensor is_start_;
    Tensor starts_;
};

}  // namespace

Tensor sort(const Operand& x, Axis axis, SortOptions options) {
    const Call call("sort", x);
    const Tensor rows = moveaxis(x, axis, -1);
    return moveaxis(add_composite(call, {&sort_op, {options.descending}}, {&rows, 1}), -1, axis);
}

Tensor argsort(const Operand& x, Axis axis, SortOptions options) {
    const Call call("argsort", x);
    return moveaxis(sort_rows(call, moveaxis(x, axis, -1), options.descending, true).indices, -1,
                    axis);
}

Tensor searchsorted(const Operand& sorted, const Operand& values, SearchOptions options) {
    const Call call("searchsorted", sorted);
    require_ndim(call, sorted.tensor(call.op()), 1, 1);
    const DType dtype = common_dtype(call, {&sorted, &values});
    require_kind(call, ir::Domain::ordered, dtype);
    const Tensor line = astype(sorted, dtype);
    const Tensor wanted =
        conform(call, values, dtype,
                {line.device(), values.number() ? Dims() : values.tensor(call.op()).dims()});
    call.require_same_device(line, wanted);

    return add_composite(call, {&searchsorted_op, {options.side == Side::right}},
                         std::array{line, wanted});
}

Tensor isin(const Operand& values, const Operand& among) {
    constexpr std::int64_t max_compared = 64;  // beyond which sorting them is quicker
    const Call call("isin", values);
    if (among.number()) return equal(values, among);
    const DType dtype = common_dtype(call, {&values, &among});
    const Tensor line = astype(reshape(among, {among.tensor(call.op()).count()}), dtype);
    if (values.number()) return any(equal(values, line));
    if (known_at_most(line.count(), max_compared) || is_complex(dtype))
        return any(expand_dims(values, -1) == line, -1);
    const Tensor sorted = sort(line);
    const Tensor place = searchsorted(sorted, values);
    return place < line.count() && take_unchecked(call, sorted, place, 0) == values;
}

UniqueAll unique_all(const Operand& x) {
    const Call call("unique_all", x);
    const Runs runs(call, x, true);
    return {runs.values(), runs.indices(), runs.inverse(), runs.counts()};
}

UniqueCounts unique_counts(const Operand& x) {
    const Call call("unique_counts", x);
    const Runs runs(call, x, false);
    return {runs.values(), runs.counts()};
}

UniqueInverse unique_inverse(const Operand& x) {
    const Call call("unique_inverse", x);
    const Runs runs(call, x, true);
    return {runs.values(), runs.inverse()};
}

Tensor unique_values(const Operand& x) {
    const Call call("unique_values", x);
    return Runs(call, x, false).values();
}

FUSILE_ENUMERATORS(Side, left, right)
FUSILE_FIELDS(SortOptions, descending)
FUSILE_FIELDS(SearchOptions, side)

FUSILE_OP(sort, "x, /, *, axis=-1", "A stable sort, which puts NaN last.");
FUSILE_OP(argsort, "x, /, *, axis=-1", "The positions that would sort `x`.");
FUSILE_OP(searchsorted, "sorted, values, /", "Where each value would go in an ascending array.");
FUSILE_OP(isin, "values, among, /", "Whether each value equals any element of `among`.");
FUSILE_OP(
    unique_all, "x, / -> UniqueAll(values, indices, inverse_indices, counts)",
    "The distinct values, where each first occurs, each element's place among them, and counts.");
FUSILE_OP(unique_counts, "x, / -> UniqueCounts(values, counts)",
          "The distinct values, and how often each occurs.");
FUSILE_OP(unique_inverse, "x, / -> UniqueInverse(values, inverse_indices)",
          "The distinct values, and each element's place among them.");
FUSILE_OP(unique_values, "x, /", "The distinct values, sorted.");

}  // namespace fusile
