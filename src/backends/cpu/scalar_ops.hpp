#pragma once

#include "backends/cpu/emitter.hpp"
#include "kernel/ir/op.hpp"

namespace fusile::cpu {

/// A lowered op on operands of dtype `operand`, which are all scalars or all vectors.
LLVMValueRef emit_op(const Emitter& out, ir::Op op, const std::vector<LLVMValueRef>& x,
                     DType operand, DType result);

}  // namespace fusile::cpu
