#pragma once

#include "api/call.hpp"

namespace fusile {

inline constexpr std::int64_t max_small_determinant_order = 3;

/// In elementwise ops, of matrices of float32, float64 or their complexes that have elements.
Tensor small_determinants(const Tensor& matrices);

}  // namespace fusile
