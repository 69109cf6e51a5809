#pragma once

#include "backends/cpu/emitter.hpp"

namespace fusile::cpu {

/// `sum + dot_bytes(a, b)` on x86-64, or with NEON's dot products.
/// The operands are all scalars or all vectors.
LLVMValueRef emit_dot_bytes(const Emitter& out, LLVMValueRef a, LLVMValueRef b, LLVMValueRef sum);

}  // namespace fusile::cpu
