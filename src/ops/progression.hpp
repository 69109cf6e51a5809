#pragma once

#include <functional>

#include "api/call.hpp"

namespace fusile {

/// `count` evenly spaced float32 or float64 numbers, each as if rounded once. `exact` gives the one
/// at a position.
Tensor progression(const Call& call, const std::function<long double(std::int64_t)>& exact,
                   long double step, std::int64_t count, DType dtype, Device device);

}  // namespace fusile
