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
    std::int64_t extent = 0;
    Tensor indices;  // with the tensor's number of axes, and not yet broadcast
    BadIndex bad_index = BadIndex::ignored;
    Shape whole = {};  // what they broadcast to
    Shape shape = {};  // the same elements, as the caller sees them
};

// In a signed dtype that also holds the extent. What lies beyond that is out of range either way.
Tensor as_signed_indices(const Tensor& indices, std::int64_t extent) {
    if (indices.dtype() == uint64) return astype(minimum(indices, max_elements), int64);
    return astype(indices, result_type(indices.dtype(), position_dtype(extent)));
}

Selection resolve_indices(const Call& call, const Tensor& x, const Operand& given, int axis,
                          IndexMode mode) {
    axis = resolve_axis(call.op(), axis, x.shape());
    const std::int64_t extent = x.shape(axis);
    const auto& number = given.number();
    const DType dtype = number ? number->dtype() : given.tensor(call.op()).dtype();
    if (!is_integer(dtype)) {
        fail<TypeError>("{}: indices must be integers, not {}{}", call.op(), dtype,
                        dtype == bool_ ? "; use masked_select for a mask" : "");
    }
    const Number index = Number::from(number.value_or(0), dtype);
    if (number && mode == IndexMode::raise &&
        (!fits(*number, int64) || index.as_int64() < -extent || index.as_int64() >= extent))
        throw_bad_index(call.origin(), to_string(index), extent);
    const Tensor indices = number ? call.constant(index, {}, x.device()) : given.tensor(call.op());
    call.require_same_device(x, indices);
    if (extent == 0 && indices.size() > 0 && mode != IndexMode::fill) {
        fail<IndexError>("{}: axis {} of shape {} is empty, so every index is out of range",
                         call.op(), axis, format_shape(x.shape()));
    }

    if (mode == IndexMode::raise)
        return {axis, extent, indices, number ? BadIndex::ignored : BadIndex::reported};
    if (mode == IndexMode::wrap && dtype == uint64) return {axis, extent, indices % extent};
    const Tensor wide = as_signed_indices(indices, extent);
    if (mode == IndexMode::fill) return {axis, extent, wide};
    return {axis, extent,
            mode == IndexMode::wrap ? wide % extent : clip(wide, -extent, extent - 1)};
}

Selection resolve_labels(const Call& call, const Tensor& x, const Operand& labels, int axis) {
    Selection selection = resolve_indices(call, x, labels, axis, IndexMode::raise);
    selection.bad_index = BadIndex::reported_if_negative_too;
    return selection;
}

// The same indices for every line along the axis.
Selection for_all_lines(const Call& call, const Tensor& x, Selection selection) {
    const Shape& given = selection.indices.shape();
    Shape column(x.ndim(), 1);
    selection.shape = selection.whole = x.shape();
    selection.shape.insert(selection.shape.erase(selection.shape.begin() + selection.axis),
                           given.begin(), given.end());
    checked_size(call.op(), selection.shape);
    column[selection.axis] = selection.whole[selection.axis] = selection.indices.size();
    selection.indices = call.reshape(selection.indices, column);
    return selection;
}

Selection for_each_line(const Call& call, const Tensor& x, Selection selection) {
    if (selection.indices.ndim() != x.ndim()) {
        fail<ShapeError>("{}: the indices have shape {}, and need as many axes as shape {}",
                         call.op(), format_shape(selection.indices.shape()),
                         format_shape(x.shape()));
    }
    Shape lines = x.shape();
    lines[selection.axis] = 1;
    selection.shape = selection.whole =
        broadcast_shapes(call.op(), lines, selection.indices.shape()).values();
    return selection;
}

Tensor gather(const Call& call, const Tensor& x, const Selection& selection) {
    Shape source = selection.whole;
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
    if (selection.extent == 0) return call.reshape(filler, selection.shape);
    const Tensor is_in_range =
        selection.indices >= -selection.extent && selection.indices < selection.extent;
    return call.reshape(where(is_in_range, gather(call, x, selection), filler), selection.shape);
}

// `values` has the selection's whole shape.
Tensor merge_into(const Call& call, const Tensor& x, const Selection& selection,
                  const Tensor& values, Merge merge) {
    if (values.size() == 0 || x.size() == 0) return x;
    return scatter_values(call, {selection.axis, merge, selection.bad_index}, x,
                          call.expand(selection.indices, selection.whole), values);
}

// Whether comparing each pair of indices costs less than a pass over the axis.
bool has_few_indices(const Selection& selection) {
    const std::int64_t count = selection.indices.shape(selection.axis);
    return count > 0 && count <= selection.extent / count && selection.indices.ndim() < max_ndim;
}

// For each index, the turn of the last that names the same element. `compact` has the shape of its
// indices.
Tensor last_turns_by_table(const Call& call, Selection compact) {
    const Tensor turns = call.expand(call.positions(compact.indices, compact.axis), compact.whole);
    Shape targets = compact.whole;
    targets[compact.axis] = compact.extent;
    const Tensor table =
        merge_into(call, call.constant({turns.dtype(), 0}, targets, turns.device()), compact, turns,
                   Merge::maximum);
    compact.bad_index = BadIndex::ignored;
    return gather(call, table, compact);
}

Tensor last_turns_by_pairs(const Call& call, const Selection& compact) {
    const int axis = compact.axis;
    Tensor places = as_signed_indices(compact.indices, compact.extent);
    if (compact.bad_index == BadIndex::ignored) {
        places = where(places < 0, places + compact.extent, places);
    } else {
        Shape line(compact.whole.size(), 1);
        line[axis] = compact.extent;
        places = gather(call, call.iota(places.dtype(), line, places.device()), compact);
    }
    const Tensor is_same = expand_dims(places, axis + 1) == expand_dims(places, axis);
    return max(where(is_same, expand_dims(call.positions(places, axis), axis), 0), axis + 1);
}

// It also checks the indices.
Tensor last_turns(const Call& call, Selection selection) {
    selection.whole = selection.indices.shape();
    return has_few_indices(selection) ? last_turns_by_pairs(call, selection)
                                      : last_turns_by_table(call, selection);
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
    const Tensor last = last_turns(call, selection);
    selection.bad_index = BadIndex::ignored;
    const Selection among_themselves{selection.axis, last.shape(selection.axis), last,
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
    if (updates.size() == 0 || x.size() == 0) return x;
    if (merge != Merge::replace) {
        const bool is_narrow = in_whole_words(x.dtype()) != x.dtype();
        return is_narrow && has_few_indices(selection)
                   ? merge_few(call, x, selection, updates, merge)
                   : merge_into(call, x, selection, updates, merge);
    }
    const bool may_repeat = selection.indices.shape(selection.axis) > 1;
    return merge_into(
        call, x,
        may_repeat ? without_duplicates(call, selection, last_turns(call, selection)) : selection,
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
    Shape lines = base.shape();
    lines[selection.axis] = selection.whole[selection.axis];
    require_broadcasts_to(call, selection.indices.shape(), lines);
    return write_selected(call, base, selection, values, merge);
}

}  // namespace

Tensor scatter_values(const Call& call, const graph::Scatter& scatter, const Tensor& x,
                      const Tensor& indices, const Tensor& values) {
    // Devices have no atomics of fewer than 32 bits, and 16-bit floats accumulate in float32.
    const DType wide = scatter.merge == Merge::replace ? x.dtype() : in_whole_words(x.dtype());
    const std::array operands = {call.cast(x, wide), indices, call.cast(values, wide)};
    return call.cast(call.add(scatter, operands, {{wide, x.shape()}}), x.dtype());
}

Tensor take_unchecked(const Call& call, const Tensor& x, const Tensor& indices, int axis) {
    return read_selected(call, x, for_all_lines(call, x, {axis, x.shape(axis), indices}), {});
}

Tensor take_rows_by_label(const Call& call, const Tensor& x, const Operand& labels) {
    return read_selected(call, x, for_all_lines(call, x, resolve_labels(call, x, labels, 0)), {});
}

Tensor take_from_lines_by_label(const Call& call, const Tensor& x, const Tensor& labels) {
    return read_selected(call, x, for_each_line(call, x, resolve_labels(call, x, labels, -1)), {});
}

Tensor set_distinct(const Call& call, const Tensor& x, const Tensor& indices,
                    const Tensor& values) {
    const Selection selection = for_all_lines(call, x, {0, x.shape(0), indices});
    return merge_into(call, x, selection, call.expand(values, selection.whole), Merge::replace);
}

Tensor take(const Operand& x, const Operand& indices, std::optional<Axis> axis,
            IndexOptions options) {
    const Call call("take", x);
    const Tensor& given = x.tensor(call.op());
    const Tensor source = axis ? given : call.reshape(given, {given.size()});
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
    const Tensor& base = x.tensor(call.op());
    Region region = region_of(call, base, slices);
    const Tensor updates = as_update_of(call, base, values, region.shape);
    if (updates.size() == 0) return base;
    if (updates.size() == base.size()) return slice(updates, slices);  // it can only be reversed
    return call.add(graph::UpdateSlice{std::move(region.view)}, std::array{base, updates},
                    {{base.dtype(), base.shape()}});
}

Tensor slice_scatter(const Operand& x, const Operand& values, Axis axis, std::int64_t start) {
    const Call call("slice_scatter", x);
    const Tensor& base = x.tensor(call.op());
    const Tensor& updates = values.tensor(call.op());
    require_ndim(call, updates, base.ndim(), base.ndim());
    const std::int64_t length = updates.shape(resolve_axis(call.op(), axis, base.shape()));
    return slice_scatter(x, values, stretch_of(call, base, axis, start, length));
}

namespace {

Tensor any_slice_scatter(const Operand& x, const Operand& values, dynamic::Given at,
                         std::int64_t start) {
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
