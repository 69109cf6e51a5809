// Arrays, their views and their reductions. reference_scalars.cpp has what is done to one element.

#include "support/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fusile::reference {
namespace {

std::int64_t position_of(const Shape& shape, const Shape& coordinate) {
    std::int64_t position = 0;
    const std::size_t added = coordinate.size() - shape.size();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        position = position * shape[axis] + (shape[axis] == 1 ? 0 : coordinate[added + axis]);
    }
    return position;
}

Real reduce_row(std::string_view op, const std::vector<Real>& row) {
    if (op == "sum" || op == "mean") {
        return std::accumulate(row.begin(), row.end(), Real{0}) / (op == "mean" ? row.size() : 1);
    }
    auto winner = std::find_if(row.begin(), row.end(), [](Real x) { return std::isnan(x); });
    if (winner == row.end()) {
        winner = op.ends_with("min") ? std::min_element(row.begin(), row.end())
                                     : std::max_element(row.begin(), row.end());
    }
    return op.starts_with("arg") ? static_cast<Real>(winner - row.begin()) : *winner;
}

DType reduced_dtype(std::string_view op, DType dtype) {
    if (op.starts_with("arg")) return int64;
    if (is_real(dtype) || op == "min" || op == "max") return dtype;
    return op == "mean" ? float32 : to_string(dtype).starts_with("uint") ? uint64 : int64;
}

// The coordinate in `x` of an element of `take(x, indices, axis)`.
Shape indexed(const Array& x, const Array& indices, int axis, Shape coordinate) {
    const auto first = coordinate.begin() + axis;
    const auto end = first + std::ssize(indices.shape);
    const auto index = static_cast<std::int64_t>(at(indices, {first, end}));
    coordinate.insert(coordinate.erase(first, end), index < 0 ? index + x.shape[axis] : index);
    return coordinate;
}

}  // namespace

std::int64_t size_of(const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Array generate(DType dtype, const Shape& shape, const std::function<Real(const Shape&)>& element) {
    Array result{dtype, shape, std::vector<Real>(size_of(shape))};
    Shape coordinate(shape.size());
    for (Real& value : result.values) {
        value = element(coordinate);
        for (auto axis = std::ssize(shape) - 1; axis >= 0 && ++coordinate[axis] == shape[axis];
             --axis) {
            coordinate[axis] = 0;
        }
    }
    return result;
}

Real at(const Array& x, const Shape& coordinate) {
    return x.values[position_of(x.shape, coordinate)];
}

Array random_integers(std::mt19937& random, DType dtype, const Shape& shape, int low, int high) {
    return generate(dtype, shape, [&](const Shape&) {
        return convert(low + static_cast<int>(random() % (high - low + 1)), int64, dtype);
    });
}

::testing::AssertionResult matches(const Tensor& actual, const Array& expected, Real tolerance) {
    std::vector<Real> bounds = expected.values;
    for (Real& bound : bounds) bound = tolerance * std::max<Real>(std::abs(bound), 1);
    return matches(actual, expected, bounds);
}

::testing::AssertionResult matches(const Tensor& actual, const Array& expected,
                                   const std::vector<Real>& bounds) {
    using ::testing::PrintToString;
    if (actual.dtype() != expected.dtype || actual.shape() != expected.shape) {
        return ::testing::AssertionFailure()
               << actual.dtype() << PrintToString(actual.shape()) << " should be " << expected.dtype
               << PrintToString(expected.shape);
    }
    const std::vector<Real> values = download(actual).values;
    for (std::size_t i = 0; i < values.size(); ++i) {
        const Real wanted = expected.values[i];
        if (values[i] == wanted || (std::isnan(values[i]) && std::isnan(wanted))) continue;
        if (std::isfinite(wanted) && std::abs(values[i] - wanted) <= bounds[i]) continue;
        return ::testing::AssertionFailure()
               << "element " << i << " of " << expected.dtype << PrintToString(expected.shape)
               << " is " << values[i] << " and should be " << wanted << " within " << bounds[i];
    }
    return ::testing::AssertionSuccess();
}

Array broadcast_to(const Array& x, const Shape& shape) {
    return generate(x.dtype, shape, [&](const Shape& coordinate) { return at(x, coordinate); });
}

Array permute_dims(const Array& x, const std::vector<int>& axes) {
    Shape shape;
    for (const int axis : axes) shape.push_back(x.shape[axis]);
    Shape source(axes.size());
    return generate(x.dtype, shape, [&](const Shape& coordinate) {
        for (std::size_t i = 0; i < axes.size(); ++i) source[axes[i]] = coordinate[i];
        return at(x, source);
    });
}

Array stride(const Array& x, int axis, std::int64_t first, std::int64_t step, std::int64_t count) {
    Shape shape = x.shape;
    shape[axis] = count;
    return generate(x.dtype, shape, [&](Shape coordinate) {
        coordinate[axis] = first + step * coordinate[axis];
        return at(x, coordinate);
    });
}

Array reduce(std::string_view op, const Array& x, const std::vector<int>& axes, bool keep_axes) {
    Shape kept = x.shape;
    Array result{reduced_dtype(op, x.dtype), {}, {}};
    for (int axis = 0; axis < std::ssize(x.shape); ++axis) {
        const bool is_reduced = std::count(axes.begin(), axes.end(), axis) != 0;
        if (is_reduced) kept[axis] = 1;
        if (!is_reduced || keep_axes) result.shape.push_back(kept[axis]);
    }
    std::vector<std::vector<Real>> rows(size_of(kept));
    generate(x.dtype, x.shape, [&](const Shape& coordinate) {
        return rows[position_of(kept, coordinate)].emplace_back(at(x, coordinate));
    });
    for (const std::vector<Real>& row : rows) {
        result.values.push_back(convert(reduce_row(op, row), result.dtype, result.dtype));
    }
    return result;
}

Array softmax(const Array& x, const std::vector<int>& axes) {
    const DType dtype = is_real(x.dtype) ? x.dtype : float32;
    if (x.values.empty()) return {dtype, x.shape, {}};
    const Array wide = astype(x, float64);
    const Array weights = unary("exp", binary("subtract", wide, reduce("max", wide, axes, true)));
    return astype(binary("divide", weights, reduce("sum", weights, axes, true)), dtype);
}

Array take(const Array& x, const Array& indices, int axis) {
    Shape shape = x.shape;
    shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
    return generate(x.dtype, shape, [&](const Shape& coordinate) {
        return at(x, indexed(x, indices, axis, coordinate));
    });
}

Array index_add(const Array& x, const Array& indices, const Array& values, int axis) {
    Array result = x;
    generate(x.dtype, values.shape, [&](const Shape& coordinate) {
        return result.values[position_of(x.shape, indexed(x, indices, axis, coordinate))] +=
               at(values, coordinate);
    });
    return astype(result, x.dtype);
}

}  // namespace fusile::reference
