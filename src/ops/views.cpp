#include <fusile/views.hpp>

#include <algorithm>
#include <numeric>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "base/types/text.hpp"
#include "ops/regions.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

bool is_inferred(const Dim& extent) { return known_equal(extent, -1); }

Dims infer_extent(const Tensor& x, Dims shape) {
    if (std::ranges::count_if(shape, is_inferred) > 1) {
        fail<ShapeError>("reshape: only one extent of {} may be -1", format_shape(shape));
    }
    const auto unknown = std::ranges::find_if(shape, is_inferred);
    Dims others = shape;
    others[unknown - shape.begin()] = 1;
    const Dim known = checked_size("reshape", others);
    if (is_zero(known) || exceeds(x.count() % known, 0)) {
        fail<ShapeError>(
            "reshape: no single extent in place of the -1 of {} gives the {} elements of shape {}",
            format_shape(shape), x.count(), format_shape(x.dims()));
    }
    *unknown = x.count() / known;
    return shape;
}

Tensor permute(const Call& call, const Tensor& x, std::vector<int> axes) {
    if (std::ranges::is_sorted(axes)) return x;
    Dims shape;
    for (const int axis : axes) shape.push_back(x.dim(axis));
    return call.add(graph::Permute{std::move(axes)}, {&x, 1}, {{x.dtype(), std::move(shape)}});
}

Dims common_shape(const std::vector<Dims>& shapes) {
    const Call call("broadcast_shapes", CallSite());
    Dims common;
    for (const Dims& shape : shapes) common = broadcast_shapes(call.op(), common, shape);
    return common;
}

std::vector<int> in_order(int count) {
    std::vector<int> axes(count);
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
}

}  // namespace

Tensor reshape(const Operand& x, const Dims& shape) {
    const Call call("reshape", x);
    const Tensor& source = x.tensor(call.op());
    if (std::ranges::any_of(shape, is_inferred))
        return call.reshape(source, infer_extent(source, shape));
    if (const Dim size = checked_size(call.op(), shape); size != source.count()) {
        fail<ShapeError>("reshape: shape {} has {} elements, and {} has {}",
                         format_shape(source.dims()), source.count(), format_shape(shape), size);
    }
    return call.reshape(source, shape);
}

Tensor permute_dims(const Operand& x, const std::vector<int>& axes) {
    const Call call("permute_dims", x);
    const Tensor& source = x.tensor(call.op());
    if (std::ssize(resolve_axes(call.op(), axes, source.dims())) != source.ndim()) {
        fail<ShapeError>("permute_dims: ({}) does not name every axis of shape {}",
                         join(axes, ", "), format_shape(source.dims()));
    }
    std::vector<int> order = axes;
    for (int& axis : order) axis = resolve_axis(call.op(), axis, source.dims());
    return permute(call, source, std::move(order));
}

Tensor transpose(const Operand& x) {
    const Call call("transpose", x);
    std::vector<int> order(x.tensor(call.op()).ndim());
    std::iota(order.rbegin(), order.rend(), 0);
    return permute(call, x.tensor(call.op()), std::move(order));
}

Tensor matrix_transpose(const Operand& x) {
    const Call call("matrix_transpose", x);
    require_ndim(call, x.tensor(call.op()), 2);
    return swapaxes(x, -1, -2);
}

Tensor swapaxes(const Operand& x, Axis first, Axis second) {
    const Call call("swapaxes", x);
    const Tensor& source = x.tensor(call.op());
    std::vector<int> order = in_order(source.ndim());
    std::swap(order[resolve_axis(call.op(), first, source.dims())],
              order[resolve_axis(call.op(), second, source.dims())]);
    return permute(call, source, std::move(order));
}

Tensor moveaxis(const Operand& x, const Axes& sources, const Axes& destinations) {
    const Call call("moveaxis", x);
    const Tensor& source = x.tensor(call.op());
    const std::vector<int> moved = resolve_axes(call.op(), sources, source.dims());
    if (const std::size_t places = resolve_axes(call.op(), destinations, source.dims()).size();
        places != moved.size()) {
        fail<ShapeError>("{}: {} axes cannot move to {} places", call.op(), moved.size(), places);
    }
    const auto given = [&](const Axes& axes, std::size_t i) {
        return axes.list() ? resolve_axis(call.op(), (*axes.list())[i], source.dims())
                           : static_cast<int>(i);
    };
    std::vector<int> order(source.ndim(), -1);
    for (std::size_t i = 0; i < moved.size(); ++i)
        order[given(destinations, i)] = given(sources, i);
    for (const int axis : in_order(source.ndim())) {
        if (!std::ranges::binary_search(moved, axis)) *std::ranges::find(order, -1) = axis;
    }
    return permute(call, source, std::move(order));
}

Tensor broadcast_to(const Operand& x, const Dims& shape) {
    const Call call("broadcast_to", x);
    require_broadcasts_to(call, x.tensor(call.op()).dims(), shape);
    return call.expand(x.tensor(call.op()), shape);
}

Shape broadcast_shapes(const std::vector<Shape>& shapes) {
    return common_shape({shapes.begin(), shapes.end()}).values();
}

std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors, CallSite site) {
    const Call call("broadcast_arrays", site);
    Dims common;
    for (const Tensor& x : tensors) common = broadcast_shapes(call.op(), common, x.dims());
    std::vector<Tensor> expanded;
    for (const Tensor& x : tensors) expanded.push_back(call.expand(x, common));
    return expanded;
}

Tensor expand_dims(const Operand& x, const Axes& axes) {
    const Call call("expand_dims", x);
    if (!axes.list())
        throw ValueError("expand_dims: all_axes does not say where to insert an axis");
    Dims shape = x.tensor(call.op()).dims();
    const int ndim = static_cast<int>(shape.size() + axes.list()->size());
    for (const int axis : *axes.list()) {
        if (axis >= -ndim && axis < ndim) continue;
        fail<ShapeError>("expand_dims: axis {} is out of range for shape {}; use {} to {}", axis,
                         format_shape(shape), -ndim, ndim - 1);
    }
    for (const int axis : resolve_axes(call.op(), axes, Dims(ndim)))
        shape.insert(shape.begin() + axis, 1);
    return call.reshape(x.tensor(call.op()), shape);
}

Tensor squeeze(const Operand& x, const Axes& axes) {
    const Call call("squeeze", x);
    const Tensor& source = x.tensor(call.op());
    const std::vector<int> chosen = resolve_axes(call.op(), axes, source.dims());
    Dims shape;
    for (int axis = 0; axis < source.ndim(); ++axis) {
        const bool is_chosen = std::ranges::binary_search(chosen, axis);
        if (is_chosen && source.dim(axis) == 1) continue;
        if (is_chosen && axes.list()) {
            fail<ShapeError>("squeeze: axis {} of shape {} does not have extent 1", axis,
                             format_shape(source.dims()));
        }
        shape.push_back(source.dim(axis));
    }
    return call.reshape(source, shape);
}

Tensor flip(const Operand& x, const Axes& axes) {
    const Call call("flip", x);
    const Tensor& source = x.tensor(call.op());
    std::vector<Slice> slices(source.ndim());
    for (const int axis : resolve_axes(call.op(), axes, source.dims())) slices[axis].step = -1;
    return Region(call, source, slices).read();
}

Tensor slice(const Operand& x, const std::vector<Slice>& slices) {
    const Call call("slice", x);
    return Region(call, x.tensor(call.op()), slices).read();
}

Tensor narrow(const Operand& x, Axis axis, const Position& start, const Dim& length) {
    const Call call("narrow", x);
    const Tensor& source = x.tensor(call.op());
    return Region(call, source)
        .narrow(resolve_axis(call.op(), axis, source.dims()), start, length)
        .read();
}

std::vector<Tensor> split(const Operand& x, std::int64_t pieces, Axis axis) {
    const Call call("split", x);
    const Dims& shape = x.tensor(call.op()).dims();
    if (pieces > 0 && shape[resolve_axis(call.op(), axis, shape)] % pieces != 0) {
        fail<ShapeError>("split: axis {} of shape {} does not fall into {} equal pieces; use chunk",
                         static_cast<int>(axis), format_shape(shape), pieces);
    }
    return chunk(x, pieces, axis);
}

std::vector<Tensor> split(const Operand& x, const Dims& positions, Axis axis) {
    const Call call("split", x);
    axis = resolve_axis(call.op(), axis, x.tensor(call.op()).dims());
    std::vector<Tensor> pieces;
    Dim start = 0;
    for (const Dim& stop : positions)
        pieces.push_back(slice(x, along(axis, {std::exchange(start, stop), stop})));
    pieces.push_back(slice(x, along(axis, {start})));
    return pieces;
}

std::vector<Tensor> chunk(const Operand& x, std::int64_t pieces, Axis axis) {
    const Call call("chunk", x);
    const Dims& shape = x.tensor(call.op()).dims();
    const Dim& extent = shape[resolve_axis(call.op(), axis, shape)];
    if (pieces < 1)
        fail<ValueError>("{}: {} pieces were asked for; use 1 or more", call.op(), pieces);
    std::vector<Tensor> chunks;
    for (Dim start = 0; std::ssize(chunks) < pieces; start += chunks.back().dim(axis))
        chunks.push_back(
            narrow(x, axis, start, (extent + (pieces - 1 - std::ssize(chunks))) / pieces));
    return chunks;
}

std::vector<Tensor> unstack(const Operand& x, Axis axis) {
    const Call call("unstack", x);
    const Dims& shape = x.tensor(call.op()).dims();
    std::vector<Tensor> pieces(shape[resolve_axis(call.op(), axis, shape)].value());
    for (std::int64_t i = 0; i < std::ssize(pieces); ++i)
        pieces[i] = squeeze(narrow(x, axis, i, 1), axis);
    return pieces;
}

Tensor tile(const Operand& x, const Dims& repetitions) {
    const Call call("tile", x);
    Dims piece = x.tensor(call.op()).dims();
    Dims counts = repetitions;
    checked_size(call.op(), counts);
    const std::size_t ndim = std::max(piece.size(), counts.size());
    for (Dims* shape : {&piece, &counts}) shape->insert(shape->begin(), ndim - shape->size(), 1);
    const Dims strides = contiguous_strides(piece);
    graph::Layout layout;
    for (std::size_t axis = 0; axis < ndim; ++axis) {
        for (const auto& [extent, stride] :
             {std::pair(counts[axis], Dim(0)), std::pair(piece[axis], strides[axis])}) {
            if (known_equal(extent, 1)) continue;
            layout.shape.push_back(extent);
            layout.strides.push_back(stride);
        }
    }
    const Tensor tiled = call.as_strided(x.tensor(call.op()), layout);
    std::ranges::transform(piece, counts, piece.begin(), std::multiplies());
    return call.reshape(tiled, piece);
}

Tensor diagonal(const Operand& x, std::int64_t offset, Axis first, Axis second) {
    const Call call("diagonal", x);
    require_ndim(call, x.tensor(call.op()), 2);
    const Tensor matrices = moveaxis(x, {first, second}, {-2, -1});
    const Dim number = clamped(std::clamp(offset, -max_elements, max_elements), -matrices.dim(-2),
                               matrices.dim(-1));
    const Dim top = Dim::max(-number, 0);
    const Dim left = Dim::max(number, 0);
    graph::Layout layout{matrices.dims(), contiguous_strides(matrices.dims()),
                         top * matrices.dim(-1) + left};
    layout.shape.pop_back();
    layout.strides.pop_back();
    layout.shape.back() = Dim::min(matrices.dim(-2) - top, matrices.dim(-1) - left);
    layout.strides.back() += 1;
    return call.as_strided(matrices, layout);
}

Tensor sliding_window_view(const Operand& x, const Dim& size, Axis axis) {
    const Call call("sliding_window_view", x);
    const Dims& shape = x.tensor(call.op()).dims();
    axis = resolve_axis(call.op(), axis, shape);
    if (size < 0 || size > shape[axis]) {
        fail<ShapeError>("{}: a window of {} does not fit axis {} of shape {}", call.op(), size,
                         static_cast<int>(axis), format_shape(shape));
    }
    graph::Layout layout{shape, contiguous_strides(shape)};
    layout.shape[axis] -= size - 1;
    layout.shape.push_back(size);
    layout.strides.push_back(layout.strides[axis]);
    return call.as_strided(x.tensor(call.op()), layout);
}

namespace {

std::vector<Tensor> any_split(const Operand& x, dynamic::Given at, Axis axis) {
    return at.is_list() ? split(x, at.to<Dims>(), axis) : split(x, at.to<std::int64_t>(), axis);
}

}  // namespace

FUSILE_OP(reshape, "x, /, shape", "The elements in row-major order. One extent may be -1.", view);
FUSILE_OP(permute_dims, "x, /, axes", "Axis `i` of the result is axis `axes[i]` of `x`.", view);
FUSILE_OP(transpose, "x, /", "The axes in reverse order.", view);
FUSILE_OP(matrix_transpose, "x, /", "The last two axes exchanged.", view);
FUSILE_OP(swapaxes, "x, axis1, axis2, /", "Two axes exchanged.", view);
FUSILE_OP(moveaxis, "x, source, destination, /", "Moves axes; the others keep their order.", view);
FUSILE_OP(broadcast_to, "x, /, shape", "Repeats `x` to reach the shape.", read_only_view);
FUSILE_OP_AS(broadcast_shapes, common_shape, "*shapes",
             "The shape that all of these broadcast to.");
FUSILE_OP(broadcast_arrays, "*arrays", "The arrays, broadcast to one shape.");
FUSILE_OP(expand_dims, "x, /, axis=0", "Inserts axes of extent 1.", view);
FUSILE_OP(squeeze, "x, /, axis=None", "Removes axes of extent 1; by default, all.", view);
FUSILE_OP(flip, "x, /, *, axis=None", "Reverses the order along axes; by default, all.", view);
FUSILE_OP(slice, "x, slices, /", "One slice for each leading axis.", view);
FUSILE_OP(narrow, "x, /, axis, start, length", "`length` positions from `start`.", view);
FUSILE_OP_AS(split, any_split, "x, pieces_or_positions: Sizes, /, axis=0",
             "Into so many equal pieces, or at these positions.", view);
FUSILE_OP(chunk, "x, /, pieces, axis=0", "Into so many pieces, which may differ by one.", view);
FUSILE_OP(unstack, "x, /, *, axis=0", "One array for each position of the axis.", view);
FUSILE_OP(tile, "x, repetitions, /", "`x` repeated whole along each of the last axes.");
FUSILE_OP(diagonal, "x, /, offset=0, axis1=-2, axis2=-1",
          "The diagonal of two axes, as a new last one.", read_only_view);
FUSILE_OP(sliding_window_view, "x, /, size, axis=-1",
          "Every window of `size` neighbours, along a new last axis.", read_only_view);

}  // namespace fusile
