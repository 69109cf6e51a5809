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
    bool is_used = false;  // whether the kernel reads an atomic's old values
};

/// A scalar if the index and `enabled` are uniform.
LLVMValueRef emit_load(const Emitter& out, const Place& place);
void emit_prefetch(const Emitter& out, const Place& place);

/// The stride of an unmasked access whose lanes are a few elements apart, or else 0.
int short_stride(const Place& place);
/// Whether the lanes' short vectors, such as complex numbers, can be one interleaved access.
bool are_packs_adjacent(const Emitter& out, const Place& place, int width);
/// Accesses as many consecutive elements for each lane as that stride's magnitude.
std::vector<LLVMValueRef> emit_interleaved_load(const Emitter& out, const Place& place);
void emit_interleaved_store(const Emitter& out, const Place& place,
                            std::vector<LLVMValueRef> values);

/// An atomic that is used gives a vector of the old values.
LLVMValueRef emit_write(const Emitter& out, const Place& place, Write write);

}  // namespace fusile::cpu
