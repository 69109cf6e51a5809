#include "base/types/shape.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/types/error.hpp"
#include "base/types/text.hpp"

namespace fusile {

std::string format_shape(const Shape& shape) {
    return fmt::format("({}{})", join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::int64_t element_count(const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::int64_t checked_size(std::string_view op, const Shape& shape) {
    if (shape.size() > max_ndim) {
        fail<ShapeError>("{}: {} axes are more than the limit of {}", op, shape.size(), max_ndim);
    }
    std::int64_t span = 1;  // with empty axes left out, so that strides cannot overflow either
    for (const std::int64_t extent : shape) {
        if (extent < 0) {
            fail<ShapeError>("{}: shape {} has a negative extent", op, format_shape(shape));
        }
        if (extent > max_elements / span) {
            fail<ShapeError>("{}: shape {} has 2^59 elements or more", op, format_shape(shape));
        }
        span *= std::max<std::int64_t>(extent, 1);
    }
    return element_count(shape);
}

std::vector<std::int64_t> contiguous_strides(const Shape& shape) {
    std::vector<std::int64_t> strides(shape.size());
    std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1},
                        std::multiplies());
    return strides;
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
    const Shape& shorter = a.size() < b.size() ? a : b;
    Shape result = a.size() < b.size() ? b : a;
    for (std::size_t back = 1; back <= shorter.size(); ++back) {
        std::int64_t& extent = result[result.size() - back];
        const std::int64_t other = shorter[shorter.size() - back];
        if (extent == 1) {
            extent = other;
        } else if (other != 1 && other != extent) {
            fail<ShapeError>(
                "{}: shapes {} and {} do not broadcast: the extents of axis -{} must be equal, or "
                "one must be 1",
                op, format_shape(a), format_shape(b), back);
        }
    }
    return result;
}

int resolve_axis(std::string_view op, int axis, const Shape& shape) {
    const int ndim = static_cast<int>(shape.size());
    if (axis >= -ndim && axis < ndim) return axis < 0 ? axis + ndim : axis;
    if (ndim == 0) fail<ShapeError>("{}: axis {} was given for shape (), which has none", op, axis);
    fail<ShapeError>("{}: axis {} is out of range for shape {}; use {} to {}", op, axis,
                     format_shape(shape), -ndim, ndim - 1);
}

std::vector<int> resolve_axes(std::string_view op, const Axes& axes, const Shape& shape) {
    const auto& given = axes.list();
    if (!given) {
        std::vector<int> all(shape.size());
        std::iota(all.begin(), all.end(), 0);
        return all;
    }
    std::vector<int> resolved;
    for (const int axis : *given) resolved.push_back(resolve_axis(op, axis, shape));
    std::sort(resolved.begin(), resolved.end());
    if (const auto twice = std::adjacent_find(resolved.begin(), resolved.end());
        twice != resolved.end()) {
        fail<ShapeError>("{}: axis {} is named twice in ({})", op, *twice, join(*given, ", "));
    }
    return resolved;
}

}  // namespace fusile
