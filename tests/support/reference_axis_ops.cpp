// Reference versions of the ops that work along one axis: joining, padding, scans, sorts and
// products.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "support/reference.hpp"

namespace fusile::reference {
namespace {

Real along(const Array& x, Shape coordinate, int axis, std::int64_t position) {
    coordinate[axis] = position;
    return at(x, coordinate);
}

/// Gives `change` each line along the axis.
Array by_lines(const Array& x, int axis, DType dtype,
               const std::function<void(std::vector<Real>&)>& change) {
    std::map<Shape, std::vector<Real>> lines;
    return generate(dtype, x.shape, [&](Shape coordinate) {
        const std::int64_t position = std::exchange(coordinate[axis], 0);
        std::vector<Real>& line = lines[coordinate];
        if (position == 0) {
            for (std::int64_t i = 0; i < x.shape[axis]; ++i)
                line.push_back(along(x, coordinate, axis, i));
            change(line);
        }
        return convert(line[position], dtype, dtype);
    });
}

}  // namespace

Array take_along_axis(const Array& x, const Array& indices, int axis) {
    return generate(x.dtype, indices.shape, [&](const Shape& coordinate) {
        const auto index = static_cast<std::int64_t>(at(indices, coordinate));
        return along(x, coordinate, axis, index < 0 ? index + x.shape[axis] : index);
    });
}

Array concat(const std::vector<Array>& parts, int axis) {
    Shape shape = parts[0].shape;
    shape[axis] = 0;
    for (const Array& part : parts) shape[axis] += part.shape[axis];
    return generate(parts[0].dtype, shape, [&](Shape coordinate) {
        auto part = parts.begin();
        for (; coordinate[axis] >= part->shape[axis]; ++part) coordinate[axis] -= part->shape[axis];
        return at(*part, coordinate);
    });
}

Array pad(const Array& x, int axis, const Padding& width, PadMode mode) {
    const std::int64_t last = x.shape[axis] - 1;
    Shape shape = x.shape;
    shape[axis] += (width.before + width.after).value();
    return generate(x.dtype, shape, [&](const Shape& coordinate) -> Real {
        std::int64_t position = coordinate[axis] - width.before.value();
        while (position < 0 || position > last) {
            if (mode == PadMode::constant) return 0;
            if (mode == PadMode::edge || last == 0) {
                position = std::clamp<std::int64_t>(position, 0, last);
            } else if (mode == PadMode::wrap) {
                position += position < 0 ? last + 1 : -last - 1;
            } else {
                position = position < 0 ? -position : 2 * last - position;
            }
        }
        return along(x, coordinate, axis, position);
    });
}

Array cumulative_sum(const Array& x, int axis) {
    return by_lines(x, axis, reduce("sum", x, {axis}, false).dtype, [](std::vector<Real>& line) {
        std::partial_sum(line.begin(), line.end(), line.begin());
    });
}

Array argsort(const Array& x, int axis, bool descending) {
    return by_lines(x, axis, int64, [&](std::vector<Real>& line) {
        std::vector<std::size_t> order(line.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::sort(order, {}, [&](std::size_t i) {
            const bool is_nan = std::isnan(line[i]);
            return std::tuple(is_nan, is_nan ? 0 : descending ? -line[i] : line[i], i);
        });
        line.assign(order.begin(), order.end());
    });
}

Array matmul(const Array& a, const Array& b) {
    const int last = static_cast<int>(a.shape.size()) - 1;
    Shape shape = a.shape;
    shape[last] = b.shape[1];
    return generate(a.dtype, shape, [&](const Shape& coordinate) {
        Real total = 0;
        for (std::int64_t k = 0; k < b.shape[0]; ++k)
            total += along(a, coordinate, last, k) * at(b, {k, coordinate[last]});
        return convert(total, a.dtype, a.dtype);
    });
}

Array conv1d(const Array& x, const Array& weights, std::int64_t stride, std::int64_t padding) {
    const Array padded = pad(x, 2, {padding, padding}, PadMode::constant);
    const std::int64_t window = weights.shape[2];
    const Shape shape = {x.shape[0], weights.shape[0], (padded.shape[2] - window) / stride + 1};
    return generate(x.dtype, shape, [&](const Shape& place) {
        Real total = 0;
        for (std::int64_t channel = 0; channel < x.shape[1]; ++channel) {
            for (std::int64_t k = 0; k < window; ++k)
                total += at(padded, {place[0], channel, place[2] * stride + k}) *
                         at(weights, {place[1], channel, k});
        }
        return convert(total, x.dtype, x.dtype);
    });
}

}  // namespace fusile::reference
