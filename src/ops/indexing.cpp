#include <fusile/indexing.hpp>

#include <array>

#include <fusile/elementwise.hpp>
#include <fusile/reductions.hpp>

#include "api/index_check.hpp"
#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "ops/gathering.hpp"
#include "ops/regions.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

using graph::BadIndex;
using graph::Merge;

// Indices into one axis of a tensor.
struct Selection {
    int axis = 0;
    Dim extent = 0;
    Tensor indices;  // with the tensor's number of axes, and not yet broadcast
    BadIndex bad_index = BadIndex::ignored;
    Dims whole = {};  // what they broadcast to
    Dims shape = {};  // the same elements, as the caller sees them
};

Selection resolve_indices(const Call& call, const Tensor& x, const Operand& given, int axis,
                          IndexMode mode) {
    axis = resolve_axis(call.op(), axis, x.dims());
    const Dim& extent = x.dim(axis);
    const auto& number = given.number();
    const DType dtype = number ? number->dtype() : given.tensor(call.op()).dtype();
    if (!is_integer(dtype)) {
        fail<TypeError>("{}: indices must be integers, not {}{}", call.op(), dtype,
                        dtype == bool_ ? "; use masked_select for a mask" : "");
    }
    const Number index = Number::from(number.value_or(0), dtype);
    const bool is_checked_now = number && mode == IndexMode::raise && !extent.is_symbolic();
    if (is_checked_now &&
        (!fits(*number, int64) || index.as_int64() < -extent || index.as_int64() >= extent))
        throw_bad_index(call.origin(), to_string(index), extent.value());
    const Tensor indices = number ? call.constant(index, {}, x.device()) : given.tensor(call.op());
    call.require_same_device(x, indices);
    if (is_zero(extent) && !is_empty(indices) && mode != IndexMode::fill)
        refuse_empty_axis(call, x, axis);

    if (mode == IndexMode::raise)
        return {axis, extent, indices, is_checked_now ? BadIndex::ignored : BadIndex::reported};
    if (mode == IndexMode::fill) return {axis, extent, as_signed_indices(indices, extent)};
    // No index can be brought into an axis that turns out to be empty.
    const BadIndex bad_index = known_at_most(1, extent) ? BadIndex::ignored : BadIndex::reported;
    if (mode == IndexMode::wrap && dtype == uint64)
        return {axis, extent, indices % extent, bad_index};
    const Tensor wide = as_signed_indices(indices, extent);
    return {axis, extent, mode == IndexMode::wrap ? wide % extent : clip(wide, -extent, extent - 1),
            bad_index};
}

Selection resolve_labels(const Call& call, const Tensor& x, const Operand& labels, int axis) {
    Selection selection = resolve_indices(call, x, labels, axis, IndexMode::raise);
    selection.bad_index = BadIndex::reported_if_negative_too;
    return selection;
}

// The same indices for every line along the axis.
Selection for_all_lines(const Call& call, const Tensor& x, Selection selection) {
    const Dims& given = selection.indices.dims();
    Dims column(x.ndim(), 1);
    selection.shape = selection.whole = x.dims();
    selection.shape.insert(selection.shape.erase(selection.shape.begin() + selection.axis),
                           given.begin(), given.end());
    checked_size(call.op(), selection.shape);
    column[selection.axis] = selection.whole[selection.axis] = selection.indices.count();
    selection.indices = call.reshape(selection.indices, column);
    return selection;
}

Selection for_each_line(const Call& call, const Tensor& x, Selection selection) {
    if (selection.indices.ndim() != x.ndim()) {
        fail<ShapeError>("{}: the indices have shape {}, and need as many axes as shape {}",
                         call.op(), format_shape(selection.indices.dims()), format_shape(x.dims()));
    }
    Dims lines = x.dims();
    lines[selection.axis] = 1;
    selection.shape = selection.whole =
        broadcast_shapes(call.op(), lines, selection.indices.dims());
    return selection;
}

Tensor gather(const Call& call, const Tensor& x, const Selection& selection) {
    Dims source = selection.whole;
    source[selection.axis] = selection.extent;
    return call.add(
        graph::Gather{selection.axis, selection.bad_index},
        std::array{call.expand(x, source), call.expand(selection.indices, selection.whole)},
        {{x.dtype(), selection.whole}});
}

Tensor read_selected(const Call& call, const Tensor& x, const Selection& selection,
                     const IndexOptions& options) {
    if (options.mode != IndexMode::fill)
        return call.reshape(gather(call, x, selection), selection.shape);
    const Tensor filler = as_update_of(call, x, options.fill_value, selection.whole);
    if (is_zero(selection.extent)) return call.reshape(filler, selection.shape);
    const Tensor is_in_range =
        selection.indices >= -selection.extent && selection.indices < selection.extent;
    return call.reshape(where(is_in_range, gather(call, x, selection), filler), selection.shape);
}

// `values` has the selection's whole shape.
Tensor merge_into(const Call& call, const Tensor& x, const Selection& selection,
                  const Tensor& values, Merge merge) {
    if (is_empty(values) || is_empty(x)) return x;
    return scatter_values(call, {selection.axis, merge, selection.bad_index}, x,
                          call.expand(selection.indices, selection.whole), values);
}

// Whether comparing each pair of indices costs less than a pass over the axis.
bool has_few_indices(const Selection& selection) {
    const Dim& count = selection.indices.dim(selection.axis);
    return known_at_most(1, count) && known_at_most(count, selection.extent / count) &&
           selection.indices.ndim() < max_ndim;
}

// For each index, finds the position of the last index that names the same element. `compact` has
// the shape of its indices.
Tensor last_writers_by_table(const Call& call, Selection compact) {
    const Tensor turns = call.expand(call.positions(compact.indices, compact.axis), compact.whole);
    Dims targets = compact.whole;
    targets[compact.axis] = compact.extent;
    const Tensor table =
        merge_into(call, call.constant({turns.dtype(), 0}, targets, turns.device()), compact, turns,
                   Merge::maximum);
    compact.bad_index = BadIndex::ignored;
    return gather(call, table, compact);
}

Tensor last_writers_by_pairs(const Call& call, const Selection& compact) {
    const int axis = compact.axis;
    Tensor places = as_signed_indices(compact.indices, compact.extent);
    if (compact.bad_index == BadIndex::ignored) {
        places = where(places < 0, places + compact.extent, places);
    } else {
        Dims line(compact.whole.size(), 1);
        line[axis] = compact.extent;
        places = gather(call, call.iota(places.dtype(), line, places.device()), compact);
    }
    const Tensor is_same = expand_dims(places, axis + 1) == expand_dims(places, axis);
    return max(where(is_same, expand_dims(call.positions(places, axis), axis), 0), axis + 1);
}

// It also checks the indices.
Tensor last_writers(const Call& call, Selection selection) {
    selection.whole = selection.indices.dims();
    return has_few_indices(selection) ? last_writers_by_pairs(call, selection)
                                      : last_writers_by_table(call, selection);
}

// Each index that a later one repeats goes out of range, so the rest can be written in any order.
Selection without_duplicates(const Call& call, Selection selection, const Tensor& last) {
    selection.bad_index = BadIndex::ignored;
    selection.indices =
        where(last == call.positions(last, selection.axis),
              as_signed_indices(selection.indices, selection.extent), selection.extent);
    return selection;
}

// A narrow dtype is merged in a wider one. Widening just the selected elements keeps the update in
// place.
Tensor merge_few(const Call& call, const Tensor& x, Selection selection, const Tensor& values,
                 Merge merge) {
    const Tensor last = last_writers(call, selection);
    selection.bad_index = BadIndex::ignored;
    const Selection among_themselves{selection.axis, last.dim(selection.axis), last,
                                     BadIndex::ignored, selection.whole};
    const Tensor merged =
        merge_into(call, gather(call, x, selection), among_themselves, values, merge);
    return merge_into(call, x, without_duplicates(call, selection, last), merged, Merge::replace);
}

Tensor write_selected(const Call& call, const Tensor& x, const Selection& selection,
                      const Operand& values, Merge merge) {
    if (merge == Merge::minimum || merge == Merge::maximum)
        require_kind(call, ir::Domain::ordered, x.dtype());
    const Tensor updates =
        call.reshape(as_update_of(call, x, values, selection.shape), selection.whole);
    if (is_empty(updates) || is_empty(x)) return x;
    if (merge != Merge::replace) {
        const bool is_narrow = in_whole_words(x.dtype()) != x.dtype();
        return is_narrow && has_few_indices(selection)
                   ? merge_few(call, x, selection, updates, merge)
                   : merge_into(call, x, selection, updates, merge);
    }
    const bool may_repeat = !known_at_most(selection.indices.dim(selection.axis), 1);
    return merge_into(
        call, x,
        may_repeat ? without_duplicates(call, selection, last_writers(call, selection)) : selection,
        updates, merge);
}

Tensor update_all_lines(const Call& call, Merge merge, const Operand& x, const Operand& indices,
                        const Operand& values, int axis, IndexMode mode) {
    const Tensor& base = x.tensor(call.op());
    return write_selected(
        call, base, for_all_lines(call, base, resolve_indices(call, base, indices, axis, mode)),
        values, merge);
}

Tensor update_each_line(const Call& call, Merge merge, const Operand& x, const Operand& indices,
                        const Operand& values, int axis, IndexMode mode) {
    const Tensor& base = x.tensor(call.op());
    const Selection selection =
        for_each_line(call, base, resolve_indices(call, base, indices, axis, mode));
    Dims lines = base.dims();
    lines[selection.axis] = selection.whole[selection.axis];
    require_broadcasts_to(call, selection.indices.dims(), lines);
    return write_selected(call, base, selection, values, merge);
}

}  // namespace

Tensor scatter_values(const Call& call, const graph::Scatter& scatter, const Tensor& x,
                      const Tensor& indices, const Tensor& values) {
    // Devices have no atomics of fewer than 32 bits, and 16-bit floats accumulate in float32.
    const DType wide = scatter.merge == Merge::replace ? x.dtype() : in_whole_words(x.dtype());
    const std::array operands = {call.cast(x, wide), indices, call.cast(values, wide)};
    return call.cast(call.add(scatter, operands, {{wide, x.dims()}}), x.dtype());
}

Tensor take_unchecked(const Call& call, const Tensor& x, const Tensor& indices, int axis) {
    return read_selected(call, x, for_all_lines(call, x, {axis, x.dim(axis), indices}), {});
}

Tensor take_along_unchecked(const Call& call, const Tensor& x, const Tensor& indices, int axis) {
    axis = resolve_axis(call.op(), axis, x.dims());
    return gather(call, x, for_each_line(call, x, {axis, x.dim(axis), indices}));
}

Tensor as_signed_indices(const Tensor& indices, const Dim& extent) {
    if (indices.dtype() == uint64) return astype(minimum(indices, max_elements), int64);
    return astype(indices, result_type(indices.dtype(), position_dtype(extent)));
}

void refuse_empty_axis(const Call& call, const Tensor& x, int axis) {
    fail<IndexError>("{}: axis {} of shape {} is empty, so every index is out of range", call.op(),
                     axis, format_shape(x.dims()));
}

Tensor take_by_label(const Call& call, const Tensor& x, const Operand& labels, int axis) {
    return read_selected(call, x, for_all_lines(call, x, resolve_labels(call, x, labels, axis)),
                         {});
}

Tensor merge_by_label(const Call& call, Merge merge, const Tensor& x, const Operand& labels,
                      const Tensor& values, int axis) {
    return merge_into(call, x, for_all_lines(call, x, resolve_labels(call, x, labels, axis)),
                      values, merge);
}

Tensor set_by_label(const Call& call, const Tensor& x, const Tensor& labels, const Tensor& values,
                    int axis) {
    return merge_by_label(call, Merge::replace, x, labels, values, axis);
}

Tensor take_from_lines_by_label(const Call& call, const Tensor& x, const Tensor& labels) {
    return read_selected(call, x, for_each_line(call, x, resolve_labels(call, x, labels, -1)), {});
}

Tensor set_distinct(const Call& call, const Tensor& x, const Tensor& indices,
                    const Tensor& values) {
    const Selection selection = for_all_lines(call, x, {0, x.dim(0), indices});
    return merge_into(call, x, selection, call.expand(values, selection.whole), Merge::replace);
}

Tensor take(const Operand& x, const Operand& indices, std::optional<Axis> axis,
            IndexOptions options) {
    const Call call("take", x);
    const Tensor& given = x.tensor(call.op());
    const Tensor source = axis ? given : call.reshape(given, {given.count()});
    return read_selected(
        call, source,
        for_all_lines(call, source,
                      resolve_indices(call, source, indices, axis.value_or(0), options.mode)),
        options);
}

Tensor take_along_axis(const Operand& x, const Operand& indices, Axis axis, IndexOptions options) {
    const Call call("take_along_axis", x);
    const Tensor& source = x.tensor(call.op());
    return read_selected(
        call, source,
        for_each_line(call, source, resolve_indices(call, source, indices, axis, options.mode)),
        options);
}

Tensor index_add(const Operand& x, const Operand& indices, const Operand& values, Axis axis,
                 IndexOptions options) {
    return update_all_lines({"index_add", x}, Merge::add, x, indices, values, axis, options.mode);
}

Tensor index_set(const Operand& x, const Operand& indices, const Operand& values, Axis axis,
                 IndexOptions options) {
    return update_all_lines({"index_set", x}, Merge::replace, x, indices, values, axis,
                            options.mode);
}

Tensor scatter(const Operand& x, const Operand& indices, const Operand& values, Axis axis,
               IndexOptions options) {
    return update_each_line({"scatter", x}, Merge::replace, x, indices, values, axis, options.mode);
}

Tensor scatter_add(const Operand& x, const Operand& indices, const Operand& values, Axis axis,
                   IndexOptions options) {
    return update_each_line({"scatter_add", x}, Merge::add, x, indices, values, axis, options.mode);
}

Tensor scatter_min(const Operand& x, const Operand& indices, const Operand& values, Axis axis,
                   IndexOptions options) {
    return update_each_line({"scatter_min", x}, Merge::minimum, x, indices, values, axis,
                            options.mode);
}

Tensor scatter_max(const Operand& x, const Operand& indices, const Operand& values, Axis axis,
                   IndexOptions options) {
    return update_each_line({"scatter_max", x}, Merge::maximum, x, indices, values, axis,
                            options.mode);
}

Tensor slice_scatter(const Operand& x, const Operand& values, const std::vector<Slice>& slices) {
    const Call call("slice_scatter", x);
    return Region(call, x.tensor(call.op()), slices).replaced_by(values);
}

Tensor slice_scatter(const Operand& x, const Operand& values, Axis axis, const Position& start) {
    const Call call("slice_scatter", x);
    const Tensor& base = x.tensor(call.op());
    const Tensor& updates = values.tensor(call.op());
    require_ndim(call, updates, base.ndim(), base.ndim());
    axis = resolve_axis(call.op(), axis, base.dims());
    return Region(call, base).narrow(axis, start, updates.dim(axis)).replaced_by(values);
}

namespace {

Tensor any_slice_scatter(const Operand& x, const Operand& values, dynamic::Given at,
                         const Position& start) {
    return at.is_list() ? slice_scatter(x, values, at.to<std::vector<Slice>>())
                        : slice_scatter(x, values, at.to<Axis>(), start);
}

}  // namespace

FUSILE_ENUMERATORS(IndexMode, raise, clamp, wrap, fill)
FUSILE_FIELDS(IndexOptions, mode, fill_value)

FUSILE_OP(take, "x, indices, /, *, axis=None", "The entries at `indices` along an axis.");
FUSILE_OP(index_add, "x, indices, values, /, *, axis=0",
          "Adds to what `take` would read. Duplicates accumulate.");
FUSILE_OP(index_set, "x, indices, values, /, *, axis=0",
          "Replaces what `take` would read. The last duplicate wins.");
FUSILE_OP(take_along_axis, "x, indices, /, *, axis=-1", "Each line has indices of its own.");
FUSILE_OP(scatter, "x, indices, values, /, *, axis=-1",
          "Replaces what `take_along_axis` would read. The last duplicate wins.");
FUSILE_OP(scatter_add, "x, indices, values, /, *, axis=-1",
          "Adds to what `take_along_axis` would read.");
FUSILE_OP(scatter_min, "x, indices, values, /, *, axis=-1",
          "Lowers what `take_along_axis` would read to the least value.");
FUSILE_OP(scatter_max, "x, indices, values, /, *, axis=-1",
          "Raises what `take_along_axis` would read to the greatest value.");
FUSILE_OP_AS(slice_scatter, any_slice_scatter,
             "x, values, slices_or_axis: Sequence[slice] | int, /, start=0",
             "Replaces what `slice` would read, or the positions from `start` along an axis.");

}  // namespace fusile
