#include <fusile/views.hpp>

#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "core/text.hpp"
#include "tensor/promotion.hpp"

namespace fusile {
namespace {

Shape infer_extent(const Tensor& x, Shape shape) {
    const auto unknown = std::ranges::find(shape, -1);
    if (unknown == shape.end()) return shape;
    if (std::ranges::count(shape, -1) > 1) {
        fail<ShapeError>("reshape: only one extent of {} may be -1", format_shape(shape));
    }
    Shape others = shape;
    others[unknown - shape.begin()] = 1;
    const std::int64_t known = checked_size("reshape", others);
    if (known == 0 || x.size() % known != 0) {
        fail<ShapeError>(
            "reshape: no single extent in place of the -1 of {} gives the {} elements of shape {}",
            format_shape(shape), x.size(), format_shape(x.shape()));
    }
    *unknown = x.size() / known;
    return shape;
}

Tensor permute(const Call& call, const Tensor& x, std::vector<int> axes) {
    if (std::ranges::is_sorted(axes)) return x;
    Shape shape;
    for (const int axis : axes) shape.push_back(x.shape(axis));
    return call.add(graph::Permute{std::move(axes)}, {&x, 1}, {{x.dtype(), std::move(shape)}});
}

Tensor take_slices(const Call& call, const Tensor& x, const std::vector<Slice>& slices) {
    Shape shape = x.shape();
    graph::Stride view{Shape(shape.size(), 0), Shape(shape.size(), 1)};
    for (std::size_t axis = 0; axis < slices.size(); ++axis) {
        const auto& [start, stop, given_step] = slices[axis];
        if (given_step == 0) fail<ValueError>("{}: the step for axis {} is 0", call.op(), axis);
        const std::int64_t extent = shape[axis];
        const std::int64_t step = std::clamp(given_step, -extent - 1, extent + 1);
        const std::int64_t low = step > 0 ? 0 : -1;
        const std::int64_t high = low + extent;
        const auto place = [&](std::int64_t bound) {
            return std::clamp(bound < 0 ? bound + extent : bound, low, high);
        };
        const std::int64_t first = start ? place(*start) : step > 0 ? low : high;
        const std::int64_t end = stop ? place(*stop) : step > 0 ? high : low;
        shape[axis] = ceil_div(std::max<std::int64_t>(step > 0 ? end - first : first - end, 0),
                               std::abs(step));
        view.starts[axis] = first;
        view.steps[axis] = shape[axis] > 1 ? step : 1;
    }
    if (shape == x.shape() && std::ranges::count(view.steps, 1) == x.ndim()) return x;
    return call.add(std::move(view), {&x, 1}, {{x.dtype(), std::move(shape)}});
}

}  // namespace

Tensor reshape(const Operand& x, const Shape& shape) {
    const Call call("reshape", x);
    const Tensor& source = x.tensor(call.op());
    const Shape result = infer_extent(source, shape);
    if (const std::int64_t size = checked_size(call.op(), result); size != source.size()) {
        fail<ShapeError>("reshape: shape {} has {} elements, and {} has {}",
                         format_shape(source.shape()), source.size(), format_shape(shape), size);
    }
    return call.reshape(source, result);
}

Tensor permute_dims(const Operand& x, const std::vector<int>& axes) {
    const Call call("permute_dims", x);
    const Tensor& source = x.tensor(call.op());
    if (std::ssize(resolve_axes(call.op(), axes, source.shape())) != source.ndim()) {
        fail<ShapeError>("permute_dims: ({}) does not name every axis of shape {}",
                         join(axes, ", "), format_shape(source.shape()));
    }
    std::vector<int> order = axes;
    for (int& axis : order) axis = resolve_axis(call.op(), axis, source.shape());
    return permute(call, source, std::move(order));
}

Tensor transpose(const Operand& x) {
    const Call call("transpose", x);
    std::vector<int> order(x.tensor(call.op()).ndim());
    std::iota(order.rbegin(), order.rend(), 0);
    return permute(call, x.tensor(call.op()), std::move(order));
}

Tensor broadcast_to(const Operand& x, const Shape& shape) {
    const Call call("broadcast_to", x);
    require_broadcasts_to(call, x.tensor(call.op()).shape(), shape);
    return call.expand(x.tensor(call.op()), shape);
}

Tensor expand_dims(const Operand& x, const Axes& axes) {
    const Call call("expand_dims", x);
    if (!axes.list())
        throw ValueError("expand_dims: all_axes does not say where to insert an axis");
    Shape shape = x.tensor(call.op()).shape();
    const int ndim = static_cast<int>(shape.size() + axes.list()->size());
    for (const int axis : *axes.list()) {
        if (axis >= -ndim && axis < ndim) continue;
        fail<ShapeError>("expand_dims: axis {} is out of range for shape {}; use {} to {}", axis,
                         format_shape(shape), -ndim, ndim - 1);
    }
    for (const int axis : resolve_axes(call.op(), axes, Shape(ndim)))
        shape.insert(shape.begin() + axis, 1);
    return call.reshape(x.tensor(call.op()), shape);
}

Tensor squeeze(const Operand& x, const Axes& axes) {
    const Call call("squeeze", x);
    const Tensor& source = x.tensor(call.op());
    const std::vector<int> chosen = resolve_axes(call.op(), axes, source.shape());
    Shape shape;
    for (int axis = 0; axis < source.ndim(); ++axis) {
        const bool is_chosen = std::ranges::binary_search(chosen, axis);
        if (is_chosen && source.shape(axis) == 1) continue;
        if (is_chosen && axes.list()) {
            fail<ShapeError>("squeeze: axis {} of shape {} does not have extent 1", axis,
                             format_shape(source.shape()));
        }
        shape.push_back(source.shape(axis));
    }
    return call.reshape(source, shape);
}

Tensor flip(const Operand& x, const Axes& axes) {
    const Call call("flip", x);
    const Tensor& source = x.tensor(call.op());
    std::vector<Slice> slices(source.ndim());
    for (const int axis : resolve_axes(call.op(), axes, source.shape())) slices[axis].step = -1;
    return take_slices(call, source, slices);
}

Tensor slice(const Operand& x, const std::vector<Slice>& slices) {
    const Call call("slice", x);
    const Tensor& source = x.tensor(call.op());
    if (std::ssize(slices) > source.ndim()) {
        fail<ShapeError>("slice: {} slices were given for shape {}", slices.size(),
                         format_shape(source.shape()));
    }
    return take_slices(call, source, slices);
}

}  // namespace fusile
