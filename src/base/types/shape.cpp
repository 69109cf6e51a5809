#include "base/types/shape.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/types/error.hpp"
#include "base/types/text.hpp"

namespace fusile {
namespace {

// The size of the usual shape: plain, positive extents with a product that is within the limit.
// Nearly every op asks for it several times, so it takes no arithmetic on Dims.
std::optional<std::int64_t> plain_size(std::span<const Dim> shape) {
    std::int64_t size = 1;
    for (const Dim& extent : shape) {
        if (extent.is_symbolic() || example_of(extent) <= 0 ||
            __builtin_mul_overflow(size, example_of(extent), &size))
            return std::nullopt;
    }
    return size <= max_elements ? std::optional(size) : std::nullopt;
}

}  // namespace

std::string format_shape(const Dims& shape) {
    return fmt::format("({}{})", join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::int64_t element_count(const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Dim element_count(std::span<const Dim> shape) {
    if (const auto size = plain_size(shape)) return *size;
    Dim count = 1;
    for (const Dim& extent : shape) count *= extent;
    return count;
}

Dim checked_size(std::string_view op, const Dims& shape) {
    if (shape.size() > max_ndim) {
        fail<ShapeError>("{}: {} axes are more than the limit of {}", op, shape.size(), max_ndim);
    }
    if (const auto size = plain_size(shape)) return *size;
    Dim span = 1;  // with empty axes left out, so that strides cannot overflow either
    for (const Dim& extent : shape) {
        if (exceeds(0, extent)) {
            fail<ShapeError>("{}: shape {} has a negative extent", op, format_shape(shape));
        }
        const bool overflows = example_of(extent) > max_elements / example_of(span);
        if (!overflows) span *= Dim::max(extent, 1);
        if (overflows || exceeds(span, max_elements)) {
            fail<ShapeError>("{}: shape {} has 2^59 elements or more", op, format_shape(shape));
        }
    }
    return element_count(shape);
}

Dims contiguous_strides(const Dims& shape) {
    Dims strides(shape.size());
    std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), Dim(1), std::multiplies());
    return strides;
}

Dims broadcast_shapes(std::string_view op, const Dims& a, const Dims& b) {
    const Dims& shorter = a.size() < b.size() ? a : b;
    Dims result = a.size() < b.size() ? b : a;
    for (std::size_t back = 1; back <= shorter.size(); ++back) {
        Dim& extent = result[result.size() - back];
        const Dim& other = shorter[shorter.size() - back];
        if (known_equal(extent, 1)) {
            extent = other;
        } else if (!known_equal(other, 1) && other != extent) {
            fail<ShapeError>(
                "{}: shapes {} and {} do not broadcast: the extents of axis -{} must be equal, or "
                "one must be 1",
                op, format_shape(a), format_shape(b), back);
        }
    }
    return result;
}

int resolve_axis(std::string_view op, int axis, const Dims& shape) {
    const int ndim = static_cast<int>(shape.size());
    if (axis >= -ndim && axis < ndim) return axis < 0 ? axis + ndim : axis;
    if (ndim == 0) fail<ShapeError>("{}: axis {} was given for shape (), which has none", op, axis);
    fail<ShapeError>("{}: axis {} is out of range for shape {}; use {} to {}", op, axis,
                     format_shape(shape), -ndim, ndim - 1);
}

std::vector<int> resolve_axes(std::string_view op, const Axes& axes, const Dims& shape) {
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
