#include "ops/regions.hpp"

#include <algorithm>

#include "base/types/error.hpp"

namespace fusile {

Region region_of(const Call& call, const Tensor& x, const std::vector<Slice>& slices) {
    if (std::ssize(slices) > x.ndim()) {
        fail<ShapeError>("{}: {} slices were given for shape {}", call.op(), slices.size(),
                         format_shape(x.shape()));
    }
    Shape shape = x.shape();
    graph::Slice view{Shape(shape.size(), 0), Shape(shape.size(), 1)};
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
    return {std::move(view), std::move(shape)};
}

std::vector<Slice> along(int axis, Slice slice) {
    std::vector<Slice> slices(axis + 1);
    slices[axis] = slice;
    return slices;
}

std::vector<Slice> stretch_of(const Call& call, const Tensor& x, int axis, std::int64_t start,
                              std::int64_t length) {
    axis = resolve_axis(call.op(), axis, x.shape());
    const std::int64_t extent = x.shape(axis);
    const std::int64_t first = start < 0 ? start + extent : start;
    if (first < 0 || length < 0 || length > extent - first) {
        fail<IndexError>("{}: {} positions from {} do not fit axis {} of shape {}", call.op(),
                         length, start, axis, format_shape(x.shape()));
    }
    return along(axis, {first, first + length});
}

}  // namespace fusile
