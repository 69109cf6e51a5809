// Tensor ops done the slow and obvious way on the host, with none of the library's code.
#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include <fusile/fusile.hpp>

namespace fusile::reference {

/// Holds every value of every dtype exactly.
using Real = long double;

struct Array {
    DType dtype = float32;
    Shape shape;
    std::vector<Real> values;  // in row-major order
};

std::int64_t size_of(const Shape& shape);
bool is_real(DType dtype);

/// The array whose element at each coordinate is `element(coordinate)`.
Array generate(DType dtype, const Shape& shape, const std::function<Real(const Shape&)>& element);
Real at(const Array& x, const Shape& coordinate);

/// Whole numbers from `low` to `high`, converted to the dtype.
Array random_integers(std::mt19937& random, DType dtype, const Shape& shape, int low, int high);
/// The values at which ops tend to go wrong.
Array awkward_values(DType dtype);

Tensor upload(const Array& x, Device device = default_device());
Array download(const Tensor& x);

/// Dtype, shape and values agree. NaN equals NaN. `tolerance` is relative to the larger of 1 and
/// the value.
::testing::AssertionResult matches(const Tensor& actual, const Array& expected, Real tolerance = 0);
/// With a bound on the error of each element.
::testing::AssertionResult matches(const Tensor& actual, const Array& expected,
                                   const std::vector<Real>& bounds);

/// The most that rounding to a float dtype changes a number of up to this size.
Real rounding_error(Real size, DType dtype);

Real convert(Real value, DType from, DType to);
Array astype(const Array& x, DType dtype);

/// The op with this name in the public API. Operands have one dtype, and broadcast.
Array unary(std::string_view op, const Array& x);
Array binary(std::string_view op, const Array& a, const Array& b);
Array where(const Array& condition, const Array& a, const Array& b);

Array broadcast_to(const Array& x, const Shape& shape);
Array permute_dims(const Array& x, const std::vector<int>& axes);
/// `count` positions along one axis, from `first` in steps of `step`.
Array stride(const Array& x, int axis, std::int64_t first, std::int64_t step, std::int64_t count);

/// sum, mean, min, max, argmin or argmax.
Array reduce(std::string_view op, const Array& x, const std::vector<int>& axes, bool keep_axes);
Array softmax(const Array& x, const std::vector<int>& axes);

Array take(const Array& x, const Array& indices, int axis);
/// `values` has the shape of `take(x, indices, axis)`.
Array index_add(const Array& x, const Array& indices, const Array& values, int axis);
/// `indices` has the shape of `x` on the other axes.
Array take_along_axis(const Array& x, const Array& indices, int axis);

Array concat(const std::vector<Array>& parts, int axis);
Array pad(const Array& x, int axis, const Padding& width, PadMode mode);
Array cumulative_sum(const Array& x, int axis);
Array argsort(const Array& x, int axis, bool descending);
/// `b` has two axes.
Array matmul(const Array& a, const Array& b);
Array conv1d(const Array& x, const Array& weights, std::int64_t stride, std::int64_t padding);

}  // namespace fusile::reference
