#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "backends/cpu/llvm.hpp"
#include "backends/cpu/machine.hpp"
#include "base/types/number.hpp"

namespace fusile::cpu {

/// A value of the kernel: a scalar if it is uniform, else a vector with a lane for each invocation.
struct Lanes {
    LLVMValueRef value = nullptr;
    /// Set if lane `i` is known to hold `first + i * stride`. As an index, that needs no gather.
    LLVMValueRef first = nullptr;
    LLVMValueRef stride = nullptr;
};

inline bool is_vector(LLVMValueRef value) {
    return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind;
}

/// An LLVM builder inside one kernel's function, with the idioms of SIMD code.
class Emitter {
public:
    Emitter(LLVMValueRef function, int lanes, Machine machine);

    operator LLVMBuilderRef() const { return builder_.get(); }
    int lanes() const { return lanes_; }
    const Machine& machine() const { return machine_; }
    LLVMContextRef context() const { return context_; }

    /// bool is i1, and the 16-bit floats are i16.
    LLVMTypeRef type(DType dtype) const;
    LLVMTypeRef pointer_type() const { return LLVMPointerTypeInContext(context_, 0); }
    LLVMTypeRef vector_of(LLVMTypeRef element) const { return LLVMVectorType(element, lanes_); }
    /// `element`, or a vector of it if `like` is a vector.
    LLVMTypeRef shaped_like(LLVMValueRef like, LLVMTypeRef element) const;

    LLVMValueRef constant(Number number) const;
    LLVMValueRef integer(std::int64_t value) const { return constant(Number::from(value, int32)); }
    /// The vector 0, 1, 2, ...
    LLVMValueRef lane_numbers(DType dtype) const;

    /// Splats the value to every lane, unless it is already a vector. The splat is placed outside
    /// the loops that the value is outside of.
    LLVMValueRef spread(LLVMValueRef value) const;
    LLVMValueRef shuffle(LLVMValueRef a, LLVMValueRef b, int count,
                         const std::function<int(int)>& source_of) const;

    /// A mask as an integer, with a bit for each lane.
    LLVMValueRef mask_bits(LLVMValueRef mask) const;
    /// Whether a mask has a true lane. A scalar is returned as it is.
    LLVMValueRef any(LLVMValueRef mask) const;
    /// Null stands for a mask with every lane true.
    LLVMValueRef both(LLVMValueRef a, LLVMValueRef b) const;

    LLVMValueRef intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads,
                           std::vector<LLVMValueRef> arguments) const;
    /// Calls a library function that takes and returns values of one type.
    LLVMValueRef call_library(const std::string& name, std::vector<LLVMValueRef> arguments) const;

    void annotate(LLVMValueRef instruction, std::string_view kind,
                  std::vector<LLVMMetadataRef> fields) const;

    LLVMValueRef stack_slot(LLVMTypeRef type) const;
    /// Returns the branch instruction.
    LLVMValueRef branch(LLVMValueRef condition, const std::function<void()>& body,
                        const std::function<void()>& otherwise = {}) const;
    void mark_unlikely(LLVMValueRef branch) const;
    /// Runs `body` while `condition` gives true.
    void repeat(const std::function<LLVMValueRef()>& condition,
                const std::function<void()>& body) const;

private:
    LLVMBasicBlockRef new_block() const;

    LLVMValueRef function_;
    LLVMModuleRef module_;
    LLVMContextRef context_;
    Owned<LLVMBuilderRef, LLVMDisposeBuilder> builder_;
    Owned<LLVMBuilderRef, LLVMDisposeBuilder> side_builder_;  // for code that goes further up
    int lanes_;
    Machine machine_;
};

}  // namespace fusile::cpu
