// Both methods are written in reductions, gathers and scatters, so they fuse with whatever makes
// the row, and need no kernels of their own.

#include "ops/selection.hpp"

#include <limits>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/indexing.hpp>
#include <fusile/joining.hpp>
#include <fusile/sorting.hpp>

#include "base/sizes/estimate.hpp"
#include "base/types/error.hpp"
#include "ops/composite.hpp"
#include "ops/gathering.hpp"
#include "ops/reduction.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

// With fewer elements for each one that is wanted, sorting the row is quicker.
constexpr std::int64_t min_share_to_select = 16;
// A CPU's sort is so slow that a second round of selection pays. On a GPU its launches cost more.
constexpr std::int64_t min_row_to_select_on_cpu = 128;
constexpr std::int64_t min_row_to_select_on_gpu = 4096;

constexpr int digit_bits = 8;
// A radix select goes over the row once for each digit and rank, and needs bins for each row.
constexpr std::int64_t min_row_for_digits = 1 << 12;
constexpr std::int64_t min_row_for_digits_on_gpu = 1 << 21;
constexpr std::int64_t max_ranks_for_digits = 4;

bool is_for_gpu(const Application& x) {
    return x.target != nullptr && x.target->processor == Processor::gpu;
}

// A value that sorts after all others.
Number last_value(DType dtype, bool is_descending) {
    if (is_float(dtype)) return Number::from(std::numeric_limits<double>::quiet_NaN(), dtype);
    return is_descending ? Number::lowest(dtype) : Number::highest(dtype);
}

Tensor first_in_order(const Call& call, const Tensor& rows, bool is_descending) {
    const DType dtype = in_whole_words(rows.dtype());
    const CombinerPtr plain = plain_combiner(is_descending ? ir::Op::fmax : ir::Op::fmin, dtype);
    const CombinerPtr first =
        make_combiner(plain->function, {last_value(dtype, is_descending)}, false);
    return Reduction(call, rows, -1, {}).reduce(first, {call.cast(rows, dtype)})[0];
}

// The row is cut into chunks. The first k elements lie in the k chunks whose own first elements
// come first, so only those chunks are sorted.
Tensor top_positions(const Application& x, const Tensor& rows, const Dim& k) {
    const Call& call = x.call;
    const SortOptions order{.descending = x.get<bool>("largest")};
    const Dim& length = rows.dim(-1);
    const std::int64_t least = is_for_gpu(x) ? min_row_to_select_on_gpu : min_row_to_select_on_cpu;
    if (is_complex(rows.dtype()) ||
        !known_at_most(Dim::max(k * min_share_to_select, least), length))
        return narrow(argsort(rows, -1, order), -1, 0, k);

    std::int64_t width = 4;
    while (Estimate(k * (2 * width * width)) < length && known_at_most(k * 2 * width, length))
        width *= 2;
    const Dim chunks = ceil_div(length, width);
    const Tensor filler = call.constant(last_value(rows.dtype(), order.descending),
                                        with_last(rows.dims(), 1, {chunks * width}), rows.device());
    const Tensor padded = known_multiple(length, width)
                              ? rows
                              : call.add(graph::Pad{Dims(rows.ndim())}, std::array{rows, filler},
                                         {{rows.dtype(), filler.dims()}});
    const Tensor pieces = call.reshape(padded, with_last(rows.dims(), 1, {chunks, width}));
    // Ties go to the earlier element, so the chunks are put back in their order.
    const Tensor chosen = sort(top_positions(x, first_in_order(call, pieces, order.descending), k));
    const Tensor candidates = take_along_unchecked(call, pieces, expand_dims(chosen, -1), -2);
    const Tensor best =
        top_positions(x, call.reshape(candidates, with_last(rows.dims(), 1, {k * width})), k);
    return take_along_unchecked(call, chosen, quotient(best, width), -1) * width +
           (best & (width - 1));
}

graph::TensorType top_positions_type(const Application& x) {
    require_ndim(x.call, x[0], 1);
    require_ndim(x.call, x[1], 1, 1);
    const Dim& k = x[1].dim(0);
    if (exceeds(k, x[0].dim(-1)))
        fail<ValueError>("top_k: k is {}, and the axis has {} elements", k, x[0].dim(-1));
    return {int64, with_last(x[0].dims(), 1, {k})};
}

// Unsigned integers in the order of `sort`, in which the zeros tie and so do all NaNs.
Tensor ordered_keys(const Tensor& x) {
    if (x.dtype() == bool_) return astype(x, uint32);
    const DType word = unsigned_like(x.dtype());
    const std::uint64_t sign = std::uint64_t{1} << (bit_width(word) - 1);
    Tensor keys = bitcast(x, word);
    if (is_signed_integer(x.dtype())) keys ^= sign;
    if (is_float(x.dtype()))
        keys = where(isnan(x), sign + (sign - 1), where(keys > sign, ~keys, keys | sign));
    return astype(keys, word == uint64 ? uint64 : uint32);
}

// A radix select: each pass counts one digit of the keys that match the digits found so far.
Tensor key_of_rank(const Call& call, const Tensor& keys, int bits, Tensor rank) {
    const Dims bins = with_last(keys.dims(), 1, {1 << digit_bits});
    const DType count = position_dtype(keys.dim(-1));
    const graph::Scatter counting{keys.ndim() - 1, graph::Merge::add, graph::BadIndex::ignored};
    Tensor found = zeros(with_last(keys.dims(), 1, {1}), keys.dtype(), keys.device());
    for (int shift = bits - digit_bits; shift >= 0; shift -= digit_bits) {
        // A key below the digits so far wraps round, so it is left out as those above them are.
        const Tensor digits = (keys >> shift) - (found << digit_bits);
        const Tensor places = astype(minimum(digits, 1 << digit_bits), int32);
        const Tensor counts = scatter_values(call, counting, zeros(bins, count, keys.device()),
                                             places, ones_like(places, count));
        const Tensor is_before = cumulative_sum(counts, -1) <= rank;
        rank -= sum(where(is_before, counts, 0), -1, keepdims);
        found = found << digit_bits | astype(count_nonzero(is_before, -1, keepdims), keys.dtype());
    }
    return found;
}

Tensor order_statistics_in_steps(const Application& x) {
    const Tensor& rows = x[0];
    const std::optional<std::int64_t> wanted = small_value(x[1].dim(0), max_ranks_for_digits);
    const std::int64_t least = is_for_gpu(x) ? min_row_for_digits_on_gpu : min_row_for_digits;
    if (wanted.value_or(0) == 0 || is_empty(rows) || !known_at_most(least, rows.dim(-1)))
        return take_unchecked(x.call, sort(rows), x[1], rows.ndim() - 1);

    const Tensor keys = ordered_keys(rows);
    std::vector<Tensor> places;
    for (const Tensor& rank : unstack(x[1])) {
        const Tensor key = key_of_rank(x.call, keys, bit_width(rows.dtype()), rank);
        places.push_back(argmax(keys == key, -1));
    }
    return take_along_unchecked(x.call, rows, stack(places, -1), -1);
}

graph::TensorType order_statistics_type(const Application& x) {
    require_ndim(x.call, x[0], 1);
    require_kind(x.call, ir::Domain::ordered, x[0].dtype());
    require_ndim(x.call, x[1], 1, 1);
    require_dtype(x.call, x[1], int64);
    if (is_zero(x[0].dim(-1))) refuse_empty_axis(x.call, x[0], x[0].ndim() - 1);
    return {x[0].dtype(), with_last(x[0].dims(), 1, x[1].dims())};
}

// Along the last axis. Only the length of the second operand counts, since k may be symbolic.
const auto& top_positions_op = graph::define_composite(
    {.name = "top_k_indices",
     .attributes = {{"largest", true}},
     .least_operands = 2,
     .result_type = top_positions_type,
     .decompose = [](const Application& x) { return top_positions(x, x[0], x[1].dim(0)); },
     .is_stored = always_stored});
const auto& order_statistics_op = graph::define_composite({.name = "order_statistics",
                                                           .least_operands = 2,
                                                           .result_type = order_statistics_type,
                                                           .decompose = order_statistics_in_steps,
                                                           .is_stored = always_stored});

// Scatters `values` to where a stable partition of the rows puts their elements.
Tensor partitioned(const Call& call, const Tensor& rows, Dim kth, const Tensor& values) {
    require_kind(call, ir::Domain::ordered, rows.dtype());
    const Dim& length = rows.dim(-1);
    if (exceeds(-length, kth) || exceeds(kth + 1, length))
        fail<ValueError>("{}: kth is {}, and the axis has {} elements", call.op(), kth, length);
    if (is_empty(rows)) return values;
    if (kth < 0) kth += length;

    const Tensor keys = ordered_keys(call.detach(rows));
    const Tensor pivot = ordered_keys(
        order_statistics(call, call.detach(rows), call.size(kth, int64, {1}, rows.device())));
    const Tensor less = cumulative_sum(keys < pivot, -1);
    const Tensor equal = cumulative_sum(keys == pivot, -1);
    const auto total = [](const Tensor& counts) { return narrow(counts, -1, -1, 1); };
    const Tensor greater = call.positions(rows, rows.ndim() - 1) + 1 - less - equal;
    const Tensor places = where(keys < pivot, less,
                                total(less) + where(keys == pivot, equal, total(equal) + greater)) -
                          1;
    return scatter_values(call, {rows.ndim() - 1, graph::Merge::replace, graph::BadIndex::ignored},
                          call.empty({values.dtype(), rows.dims()}, rows.device()), places, values);
}

}  // namespace

Tensor order_statistics(const Call& call, const Tensor& rows, const Tensor& ranks) {
    return add_composite(call, {&order_statistics_op}, std::array{rows, ranks});
}

TopK top_k(const Operand& x, const Dim& k, Axis axis, TopKOptions options) {
    const Call call("top_k", x);
    const Tensor rows = moveaxis(x, axis, -1);
    if (exceeds(0, k) || exceeds(k, rows.dim(-1)))
        fail<ValueError>("top_k: k is {}, and axis {} has {} elements", k, static_cast<int>(axis),
                         rows.dim(-1));
    const Tensor wanted = call.constant({bool_}, {k}, rows.device());
    const Tensor indices = add_composite(call, {&top_positions_op, {options.largest}},
                                         std::array{call.detach(rows), wanted});
    return {moveaxis(take_along_unchecked(call, rows, indices, -1), -1, axis),
            moveaxis(indices, -1, axis)};
}

Tensor partition(const Operand& x, const Dim& kth, Axis axis) {
    const Call call("partition", x);
    const Tensor rows = moveaxis(x, axis, -1);
    return moveaxis(partitioned(call, rows, kth, rows), -1, axis);
}

Tensor argpartition(const Operand& x, const Dim& kth, Axis axis) {
    const Call call("argpartition", x);
    const Tensor rows = moveaxis(x, axis, -1);
    const Tensor positions =
        call.expand(call.iota(int64, {rows.dim(-1)}, rows.device()), rows.dims());
    return moveaxis(partitioned(call, rows, kth, positions), -1, axis);
}

FUSILE_FIELDS(TopKOptions, largest)

FUSILE_OP(top_k, "x, k, /, *, axis=-1 -> TopK(values, indices)",
          "The `k` most extreme values in order, and their positions.");
FUSILE_OP(
    partition, "x, kth, /, axis=-1",
    "Puts element `kth` where a sort would, with no greater one before it and no less after.");
FUSILE_OP(argpartition, "x, kth, /, axis=-1", "The positions that would partition `x`.");

}  // namespace fusile
