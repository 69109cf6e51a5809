#pragma once

#include <map>
#include <string_view>

#include "functions.hpp"

namespace accuracy {

struct Worst {
    /// Infinite for a wrong NaN, infinity, zero or sign.
    double ulps = 0;
    double first = 0;  // the arguments
    double second = 0;
};

using Errors = std::map<std::string_view, Worst>;

/// On a seeded sample. Subnormal arguments and results count only if `keeps_subnormals`.
template <class T>
Errors measure_sample(fu::Device device, int count, bool keeps_subnormals);

/// The unary functions on every float32, against the device's own float64.
Errors measure_every_float32(fu::Device device);

}  // namespace accuracy
