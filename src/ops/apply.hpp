// Scalar ops on a public op's operands.
#pragma once

#include "api/promotion.hpp"

namespace fusile {

/// Converts the operands to `dtype` and broadcasts them. Throws TypeError if the op does not take
/// it.
Tensor apply_in(DType dtype, const Call& call, ir::Op op, Operands operands);

/// Applies the op in the operands' common dtype.
Tensor promoted(const char* name, ir::Op op, Operands operands);

/// Likewise, but integers and bool go to float32.
Tensor in_floats(const char* name, ir::Op op, Operands operands);

}  // namespace fusile
