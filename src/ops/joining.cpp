#include <fusile/joining.hpp>

#include <algorithm>

#include <fusile/elementwise.hpp>
#include <fusile/eval.hpp>
#include <fusile/indexing.hpp>
#include <fusile/reductions.hpp>
#include <fusile/sorting.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "ops/gathering.hpp"
#include "ops/regions.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

// Up to this many pieces of one element a row are chosen between, which fuses with their producers
// and their readers. Writing each in turn would go over the result's memory as many times.
constexpr std::size_t max_interleaved = 16;

graph::TensorType joined_type(const Call& call, const std::vector<Tensor>& tensors, int axis) {
    graph::TensorType type{bool_, tensors[0].shape()};
    type.shape[axis] = 0;
    for (const Tensor& tensor : tensors) {
        call.require_same_device(tensors[0], tensor);
        Dims others = tensor.dims();
        if (others.size() == type.shape.size()) others[axis] = type.shape[axis];
        if (others != type.shape) {
            fail<ShapeError>("{}: shapes {} and {} differ on more than axis {}", call.op(),
                             format_shape(tensors[0].shape()), format_shape(tensor.shape()), axis);
        }
        type.shape[axis] += tensor.shape(axis);
        type.dtype = promote(call, type.dtype, tensor.dtype());
        checked_size(call.op(), type.shape);
    }
    return type;
}

void require_some(const Call& call, const std::vector<Tensor>& tensors) {
    if (tensors.empty()) fail<ValueError>("{}: no tensors were given", call.op());
}

Tensor repeat_evenly(const Call& call, const Tensor& x, std::int64_t count, int axis) {
    const auto next = x.shape().begin() + axis + 1;
    const std::int64_t inner = element_count({next, x.shape().end()});
    const Tensor repeated = call.as_strided(
        x, {{element_count({x.shape().begin(), next}), count, inner}, {inner, 0, 1}});
    Shape shape = x.shape();
    shape[axis] *= count;
    return call.reshape(repeated, shape);
}

Tensor roll_along(const Tensor& x, std::int64_t shift, int axis) {
    if (x.size() == 0 || shift % x.shape(axis) == 0) return x;
    const std::vector<Tensor> pieces = split(x, {-(shift % x.shape(axis))}, axis);
    return concat({pieces[1], pieces[0]}, axis);
}

Tensor pad_along(const Call& call, const Tensor& x, int axis, Padding width, PadMode mode) {
    const std::int64_t extent = x.shape(axis);
    if (width.before == 0 && width.after == 0) return x;
    if (extent == 0)
        fail<ShapeError>("{}: axis {} of shape {} is empty, so only a constant can pad it",
                         call.op(), axis, format_shape(x.shape()));
    const std::int64_t length = width.before + extent + width.after;
    const Tensor place = call.iota(position_dtype(2 * length), {length}, x.device()) - width.before;
    if (mode == PadMode::edge || extent == 1)
        return take_unchecked(call, x, clip(place, 0, extent - 1), axis);
    // A division is slow, and a narrow padding needs none.
    const bool is_narrow = std::max(width.before, width.after) < extent;
    if (mode == PadMode::wrap)
        return take_unchecked(
            call, x, is_narrow ? where(place < extent, place, place - extent) : place % extent,
            axis);
    const std::int64_t period = 2 * extent - 2;
    const Tensor phase = is_narrow ? abs(place) : abs(place) % period;
    return take_unchecked(call, x, minimum(phase, period - phase), axis);
}

}  // namespace

Tensor concat(const std::vector<Tensor>& tensors, Axis axis, CallSite site) {
    const Call call("concat", site);
    require_some(call, tensors);
    axis = resolve_axis(call.op(), axis, tensors[0].shape());
    const graph::TensorType type = joined_type(call, tensors, axis);
    const auto is_one_wide = [&](const Tensor& x) {
        return element_count({x.shape().begin() + axis, x.shape().end()}) == 1;
    };
    if (tensors.size() <= max_interleaved && std::ranges::all_of(tensors, is_one_wide)) {
        Tensor chosen = call.cast(tensors[0], type.dtype);
        Dims row(type.shape.size(), 1);
        row[axis] = type.shape[axis];
        const Tensor position = call.iota(int32, row, chosen.device());
        for (std::size_t i = 1; i < tensors.size(); ++i)
            chosen = where(position == i, call.cast(tensors[i], type.dtype), chosen);
        return chosen;
    }
    Tensor joined = call.empty(type, tensors[0].device());
    std::int64_t start = 0;
    for (const Tensor& tensor : tensors) {
        if (tensor.size() == 0) continue;
        if (tensor.size() == type.size()) return call.cast(tensor, type.dtype);
        Region region = region_of(call, joined, along(axis, {start, start + tensor.shape(axis)}));
        joined = call.add(graph::UpdateSlice{std::move(region.view), true},
                          std::array{joined, call.cast(tensor, type.dtype)}, {type});
        start += tensor.shape(axis);
    }
    return joined;
}

Tensor stack(const std::vector<Tensor>& tensors, Axis axis, CallSite site) {
    const Call call("stack", site);
    require_some(call, tensors);
    std::vector<Tensor> pieces;
    for (const Tensor& tensor : tensors) {
        if (tensor.shape() != tensors[0].shape()) {
            fail<ShapeError>("{}: shapes {} and {} differ", call.op(),
                             format_shape(tensors[0].shape()), format_shape(tensor.shape()));
        }
        pieces.push_back(expand_dims(tensor, axis));
    }
    return concat(pieces, axis);
}

Tensor repeat(const Operand& x, const Operand& repeats, std::optional<Axis> axis) {
    const Call call("repeat", x);
    const Tensor& given = x.tensor(call.op());
    Tensor source = axis ? given : call.reshape(given, {given.size()});
    const int repeated = resolve_axis(call.op(), axis.value_or(0), source.shape());
    if (const DType dtype = common_dtype(call, {&repeats}); !is_integer(dtype))
        fail<TypeError>("repeat: counts must be integers, not {}", dtype);
    const auto require_natural = [](std::int64_t count) {
        if (count < 0) fail<ValueError>("repeat: a count is {}; use 0 or more", count);
        return count;
    };
    if (repeats.number())
        return repeat_evenly(call, source,
                             require_natural(number_as(call, *repeats.number(), int64).as_int64()),
                             repeated);

    const Tensor counts = broadcast_to(astype(repeats, int64), {source.shape(repeated)});
    call.require_same_device(source, counts);
    if (counts.size() == 0) return source;
    const Tensor least = min(counts);
    const Tensor ends = cumulative_sum(counts);
    eval(least, ends);
    require_natural(least.item<std::int64_t>());
    const Tensor places = call.iota(int64, {take(ends, -1).item<std::int64_t>()}, source.device());
    return take_unchecked(call, source, searchsorted(ends, places, {Side::right}), repeated);
}

Tensor roll(const Operand& x, std::int64_t shift, const Axes& axes) {
    const Call call("roll", x);
    if (axes.list()) return roll(x, std::vector(axes.list()->size(), shift), *axes.list());
    const Tensor& given = x.tensor(call.op());
    return call.reshape(roll_along(call.reshape(given, {given.size()}), shift, 0), given.shape());
}

Tensor roll(const Operand& x, const std::vector<std::int64_t>& shifts,
            const std::vector<int>& axes) {
    const Call call("roll", x);
    if (shifts.size() != axes.size())
        fail<ValueError>("roll: {} shifts were given for {} axes", shifts.size(), axes.size());
    Tensor rolled = x.tensor(call.op());
    for (std::size_t i = 0; i < axes.size(); ++i)
        rolled = roll_along(rolled, shifts[i], resolve_axis(call.op(), axes[i], rolled.shape()));
    return rolled;
}

Tensor diff(const Operand& x, Axis axis, const DiffOptions& options) {
    const Call call("diff", x);
    Tensor values = x.tensor(call.op());
    axis = resolve_axis(call.op(), axis, values.shape());
    if (options.n < 0) fail<ValueError>("diff: n is {}; use 0 or more", options.n);
    Shape edge = values.shape();
    edge[axis] = 1;
    const auto as_end = [&](const Tensor& end) {
        return end.ndim() == 0 ? call.expand(end, edge) : end;
    };
    if (options.prepend) values = concat({as_end(*options.prepend), values}, axis);
    if (options.append) values = concat({values, as_end(*options.append)}, axis);
    for (std::int64_t pass = 0; pass < options.n && values.shape(axis) > 0; ++pass) {
        const Tensor later = slice(values, along(axis, {1}));
        const Tensor earlier = slice(values, along(axis, {0, -1}));
        values = values.dtype() == bool_ ? later != earlier : later - earlier;
    }
    return values;
}

Tensor pad(const Operand& x, const std::vector<Padding>& widths, PadOptions options) {
    const Call call("pad", x);
    Tensor padded = x.tensor(call.op());
    if (widths.size() != 1 && std::ssize(widths) != padded.ndim()) {
        fail<ShapeError>(
            "pad: {} widths were given for shape {}; give one for each axis, or one for all",
            widths.size(), format_shape(padded.shape()));
    }
    Shape shape = padded.shape();
    std::vector<Slice> middle;
    for (int axis = 0; axis < padded.ndim(); ++axis) {
        const Padding width = widths[widths.size() == 1 ? 0 : axis];
        if (std::min(width.before, width.after) < 0 ||
            std::max(width.before, width.after) > max_elements) {
            fail<ValueError>("{}: axis {} cannot be padded by {} and {}; use slice to shorten it",
                             call.op(), axis, width.before, width.after);
        }
        middle.push_back({width.before, width.before + shape[axis]});
        shape[axis] += width.before + width.after;
        if (options.mode != PadMode::constant)
            padded = pad_along(call, padded, axis, width, options.mode);
    }
    if (options.mode != PadMode::constant) return padded;
    return slice_scatter(as_update_of(call, padded, options.value, shape), padded, middle);
}

namespace {

Tensor any_roll(const Operand& x, const Shape& shifts, const Axes& axes) {
    return shifts.size() == 1 ? roll(x, shifts[0], axes)
                              : roll(x, shifts, axes.list().value_or(std::vector<int>()));
}

}  // namespace

FUSILE_ENUMERATORS(PadMode, constant, edge, reflect, wrap)
FUSILE_FIELDS(Padding, before, after)
FUSILE_FIELDS(PadOptions, mode, value)
FUSILE_FIELDS(DiffOptions, n, prepend, append)

FUSILE_OP(concat, "arrays, /, *, axis=0", "The arrays end to end, along an axis that they have.");
FUSILE_OP(stack, "arrays, /, *, axis=0", "The arrays along a new axis.");
FUSILE_OP(repeat, "x, repeats, /, *, axis=None", "Each position several times over.");
FUSILE_OP_AS(roll, any_roll, "x, /, shift, *, axis=None", "Moves the elements on, and round.");
FUSILE_OP(diff, "x, /, *, axis=-1", "Each element less the one before it.");
FUSILE_OP(pad, "x, /, widths, mode", "Adds elements before and after each axis.");

}  // namespace fusile
