#pragma once

#include "backends/cpu/emitter.hpp"
#include "kernel/ir/kernel.hpp"

namespace fusile::cpu {

/// One element for each invocation that is enabled.
struct Place {
    LLVMValueRef array;
    DType dtype;
    Lanes index;
    LLVMValueRef enabled;  // a scalar, a mask, or null for all
    bool streaming;
};

/// A store or an atomic.
struct Write {
    const ir::Instruction& instruction;
    bool is_contended;  // whether other cores can reach the array
    LLVMValueRef value;
    LLVMValueRef expected;
};

/// A scalar if the index and `enabled` are uniform.
LLVMValueRef emit_load(const Emitter& out, const Place& place);
void emit_prefetch(const Emitter& out, const Place& place);

/// An atomic gives a vector of the old values.
LLVMValueRef emit_write(const Emitter& out, const Place& place, Write write);

}  // namespace fusile::cpu
