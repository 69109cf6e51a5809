#include <fusile/joining.hpp>

#include <algorithm>
#include <limits>

#include <fusile/elementwise.hpp>
#include <fusile/eval.hpp>
#include <fusile/indexing.hpp>
#include <fusile/reductions.hpp>
#include <fusile/sorting.hpp>

#include "api/weak.hpp"
#include "base/types/error.hpp"
#include "ops/composite.hpp"
#include "ops/gathering.hpp"
#include "ops/pieces.hpp"
#include "ops/regions.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

// A longer stack along the last axis is too dear to compute again.
constexpr std::size_t max_interleaved = 16;
// A shift up to this stays a plain number on an axis of symbolic extent.
constexpr std::int64_t max_unreduced_shift = 1 << 20;

graph::TensorType joined_type(const Call& call, std::span<const Tensor> tensors, int axis) {
    graph::TensorType type{bool_, tensors[0].dims()};
    type.shape[axis] = 0;
    for (const Tensor& tensor : tensors) {
        call.require_same_device(tensors[0], tensor);
        Dims others = tensor.dims();
        if (others.size() == type.shape.size()) others[axis] = type.shape[axis];
        if (others != type.shape) {
            fail<ShapeError>("{}: shapes {} and {} differ on more than axis {}", call.op(),
                             format_shape(tensors[0].dims()), format_shape(tensor.dims()), axis);
        }
        type.shape[axis] += tensor.dim(axis);
        type.dtype = promote(call, type.dtype, tensor.dtype());
        checked_size(call.op(), type.shape);
    }
    return type;
}

int joined_axis(const Application& x) {
    const auto axis =
        std::clamp<std::int64_t>(x.get<std::int64_t>("axis"), -max_ndim - 1, max_ndim);
    return resolve_axis(x.call.op(), static_cast<int>(axis), x[0].dims());
}

graph::TensorType concat_type(const Application& x) {
    return joined_type(x.call, x.operands, joined_axis(x));
}

// A stack along the last axis, such as that of coordinates, is about as cheap to compute again.
bool is_worth_keeping(const Application& x) {
    const int axis = joined_axis(x);
    const auto is_one_wide = [&](const Tensor& piece) {
        return known_equal(element_count(std::span(piece.dims()).subspan(axis)), 1);
    };
    return x.operands.size() > max_interleaved || !std::ranges::all_of(x.operands, is_one_wide);
}

Tensor concat_in_one_dtype(const Application& x) {
    const DType dtype = concat_type(x).dtype;
    std::vector<Tensor> pieces;
    for (const Tensor& piece : x.operands) pieces.push_back(x.call.cast(piece, dtype));
    return add_concat(x.call, pieces, joined_axis(x));
}

const auto& concat_op = graph::define_composite({.name = "concat",
                                                 .attributes = {{"axis", std::int64_t{0}}},
                                                 .most_operands = std::numeric_limits<int>::max(),
                                                 .result_type = concat_type,
                                                 .decompose = concat_in_one_dtype,
                                                 .is_stored = is_worth_keeping});

void require_some(const Call& call, const std::vector<Tensor>& tensors) {
    if (tensors.empty()) fail<ValueError>("{}: no tensors were given", call.op());
}

Tensor repeat_evenly(const Call& call, const Tensor& x, const Dim& count, int axis) {
    const std::span extents(x.dims());
    const Dim inner = element_count(extents.subspan(axis + 1));
    const Tensor repeated =
        call.as_strided(x, {{element_count(extents.first(axis + 1)), count, inner}, {inner, 0, 1}});
    Dims shape = x.dims();
    shape[axis] *= count;
    return call.reshape(repeated, shape);
}

Tensor roll_along(const Call& call, const Tensor& x, const Position& shift, int axis) {
    const std::optional<Dim> known = known_position(call, shift);
    if (is_empty(x)) return x;
    const Dim& extent = x.dim(axis);
    const Dim period = Dim::max(extent, 1);
    if (!known) {
        const auto& given = std::get<Tensor>(shift);
        const bool is_wide = given.dtype() == uint64 || as_weak(given) != nullptr;
        const Tensor places = call.iota(position_dtype(extent), {extent}, x.device());
        const Tensor within = remainder(is_wide ? given : as_signed_indices(given, extent), period);
        return take_unchecked(
            call, x, places - conform(call, within, places.dtype(), {x.device(), {}}), axis);
    }
    // The shorter way round leaves the longer stretch in one piece.
    Dims shifts(x.ndim());
    const bool is_short = known_at_most(magnitude(*known), max_unreduced_shift);
    shifts[axis] = is_short && extent.is_symbolic()
                       ? *known
                       : (*known % period + period + period / 2) % period - period / 2;
    return add_pad(call, {shifts, graph::Border::wrap}, {&x, 1}, x.dims());
}

graph::Border border_of(PadMode mode) {
    switch (mode) {
    case PadMode::constant: break;
    case PadMode::edge: return graph::Border::edge;
    case PadMode::reflect: return graph::Border::reflect;
    case PadMode::wrap: return graph::Border::wrap;
    }
    return graph::Border::constant;
}

}  // namespace

Tensor concat(const std::vector<Tensor>& tensors, Axis axis, CallSite site) {
    const Call call("concat", site);
    require_some(call, tensors);
    axis = resolve_axis(call.op(), axis, tensors[0].dims());
    const DType dtype = joined_type(call, tensors, axis).dtype;
    std::vector<Tensor> pieces;
    for (const Tensor& piece : tensors) {
        if (!is_zero(piece.dim(axis)) || pieces.empty()) pieces.push_back(call.cast(piece, dtype));
    }
    if (pieces.size() == 1) return pieces[0];
    return add_composite(call, {&concat_op, {std::int64_t{axis}}}, pieces);
}

Tensor stack(const std::vector<Tensor>& tensors, Axis axis, CallSite site) {
    const Call call("stack", site);
    require_some(call, tensors);
    std::vector<Tensor> pieces;
    for (const Tensor& tensor : tensors) {
        if (tensor.dims() != tensors[0].dims()) {
            fail<ShapeError>("{}: shapes {} and {} differ", call.op(),
                             format_shape(tensors[0].dims()), format_shape(tensor.dims()));
        }
        pieces.push_back(expand_dims(tensor, axis));
    }
    return concat(pieces, axis);
}

Tensor repeat(const Operand& x, const Operand& repeats, std::optional<Axis> axis) {
    const Call call("repeat", x);
    const Tensor& given = x.tensor(call.op());
    Tensor source = axis ? given : call.reshape(given, {given.count()});
    const int repeated = resolve_axis(call.op(), axis.value_or(0), source.dims());
    if (const DType dtype = common_dtype(call, {&repeats}); !is_integer(dtype))
        fail<TypeError>("repeat: counts must be integers, not {}", dtype);
    const auto require_natural = [](const Dim& count) {
        if (exceeds(0, count)) fail<ValueError>("repeat: a count is {}; use 0 or more", count);
        return count;
    };
    if (const std::optional<Dim> count = as_size(call, repeats))
        return repeat_evenly(call, source, require_natural(*count), repeated);

    const Tensor counts = broadcast_to(astype(repeats, int64), {source.dim(repeated)});
    call.require_same_device(source, counts);
    if (is_empty(counts)) return source;
    const Tensor least = min(counts);
    const Tensor ends = cumulative_sum(counts);
    eval(least, ends);
    require_natural(least.item<std::int64_t>());
    const Tensor places = call.iota(int64, {take(ends, -1).item<std::int64_t>()}, source.device());
    return take_unchecked(call, source, searchsorted(ends, places, {Side::right}), repeated);
}

Tensor roll(const Operand& x, const Position& shift, const Axes& axes) {
    const Call call("roll", x);
    Tensor rolled = x.tensor(call.op());
    if (!axes.list())
        return call.reshape(roll_along(call, call.reshape(rolled, {rolled.count()}), shift, 0),
                            rolled.dims());
    for (const int axis : *axes.list())
        rolled = roll_along(call, rolled, shift, resolve_axis(call.op(), axis, rolled.dims()));
    return rolled;
}

Tensor roll(const Operand& x, const Dims& shifts, const std::vector<int>& axes) {
    const Call call("roll", x);
    if (shifts.size() != axes.size())
        fail<ValueError>("roll: {} shifts were given for {} axes", shifts.size(), axes.size());
    Tensor rolled = x.tensor(call.op());
    for (std::size_t i = 0; i < axes.size(); ++i)
        rolled =
            roll_along(call, rolled, shifts[i], resolve_axis(call.op(), axes[i], rolled.dims()));
    return rolled;
}

Tensor diff(const Operand& x, Axis axis, const DiffOptions& options) {
    const Call call("diff", x);
    Tensor values = x.tensor(call.op());
    axis = resolve_axis(call.op(), axis, values.dims());
    if (options.n < 0) fail<ValueError>("diff: n is {}; use 0 or more", options.n);
    Dims edge = values.dims();
    edge[axis] = 1;
    const auto as_end = [&](const Tensor& end) {
        return end.ndim() == 0 ? call.expand(end, edge) : end;
    };
    if (options.prepend) values = concat({as_end(*options.prepend), values}, axis);
    if (options.append) values = concat({values, as_end(*options.append)}, axis);
    for (std::int64_t pass = 0; pass < options.n && !is_zero(values.dim(axis)); ++pass) {
        const Dim length = Dim::max(values.dim(axis) - 1, 0);
        const Tensor later = narrow(values, axis, values.dim(axis) - length, length);
        const Tensor earlier = narrow(values, axis, 0, length);
        values = values.dtype() == bool_ ? later != earlier : later - earlier;
    }
    return values;
}

Tensor pad(const Operand& x, const std::vector<Padding>& widths, PadOptions options) {
    const Call call("pad", x);
    const Tensor& source = x.tensor(call.op());
    if (widths.size() != 1 && std::ssize(widths) != source.ndim()) {
        fail<ShapeError>(
            "pad: {} widths were given for shape {}; give one for each axis, or one for all",
            widths.size(), format_shape(source.dims()));
    }
    graph::Pad primitive{{}, border_of(options.mode)};
    Dims shape = source.dims();
    for (int axis = 0; axis < source.ndim(); ++axis) {
        const Padding& width = widths[widths.size() == 1 ? 0 : axis];
        if (exceeds(0, Dim::min(width.before, width.after)) ||
            exceeds(Dim::max(width.before, width.after), max_elements)) {
            fail<ValueError>("{}: axis {} cannot be padded by {} and {}; use slice to shorten it",
                             call.op(), axis, width.before, width.after);
        }
        if (options.mode != PadMode::constant &&
            !known_equal(Dim::max(width.before, width.after), 0) && shape[axis] == 0)
            fail<ShapeError>("{}: axis {} of shape {} is empty, so only a constant can pad it",
                             call.op(), axis, format_shape(source.dims()));
        primitive.before.push_back(width.before);
        shape[axis] += width.before + width.after;
    }
    std::vector<Tensor> operands = {source};
    if (options.mode == PadMode::constant)
        operands.push_back(as_update_of(call, source, options.value, shape));
    return add_pad(call, primitive, operands, shape);
}

namespace {

Tensor any_roll(const Operand& x, dynamic::Given shift, const Axes& axes) {
    if (!shift.is_list()) return roll(x, shift.to<Position>(), axes);
    const Dims shifts = shift.to<Dims>();
    return shifts.size() == 1 ? roll(x, shifts[0], axes)
                              : roll(x, shifts, axes.list().value_or(std::vector<int>()));
}

}  // namespace

FUSILE_FIELDS(Padding, before, after)
FUSILE_FIELDS(PadOptions, mode, value)
FUSILE_FIELDS(DiffOptions, n, prepend, append)

FUSILE_OP(concat, "arrays, /, *, axis=0", "The arrays end to end, along an axis that they have.");
FUSILE_OP(stack, "arrays, /, *, axis=0", "The arrays along a new axis.");
FUSILE_OP(repeat, "x, repeats, /, *, axis=None", "Each position several times over.");
FUSILE_OP_AS(roll, any_roll, "x, /, shift: Sizes | Array, *, axis=None",
             "Moves the elements on, and round.");
FUSILE_OP(diff, "x, /, *, axis=-1", "Each element less the one before it.");
FUSILE_OP(pad, "x, /, widths, mode", "Adds elements before and after each axis.");

}  // namespace fusile
