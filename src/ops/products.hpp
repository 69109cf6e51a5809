// The two ways to compute a graph::Matmul.
#pragma once

#include "api/call.hpp"
#include "base/types/target.hpp"

namespace fusile {

/// Tiles gain by using each element many times. Where they cannot, a plain sum of products is as
/// fast, and fuses with its neighbours.
bool is_worth_tiling(const Dims& left, const Dims& right, const Target& target);

Tensor matmul_by_reduction(const Call& call, const Tensor& left, const Tensor& right);

}  // namespace fusile
