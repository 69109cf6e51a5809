#include "backends/cpu/emitter.hpp"

#include <utility>

namespace fusile::cpu {

Emitter::Emitter(LLVMValueRef function, int lanes, Machine machine)
    : function_(function),
      module_(LLVMGetGlobalParent(function)),
      context_(LLVMGetModuleContext(module_)),
      builder_(LLVMCreateBuilderInContext(context_)),
      side_builder_(LLVMCreateBuilderInContext(context_)),
      lanes_(lanes),
      machine_(std::move(machine)) {
    LLVMPositionBuilderAtEnd(*this, new_block());
}

LLVMBasicBlockRef Emitter::new_block() const {
    return LLVMAppendBasicBlockInContext(context_, function_, "");
}

LLVMTypeRef Emitter::type(DType dtype) const {
    if (dtype == float32) return LLVMFloatTypeInContext(context_);
    if (dtype == float64) return LLVMDoubleTypeInContext(context_);
    return LLVMIntTypeInContext(context_, dtype == bool_ ? 1 : bit_width(dtype));
}

LLVMTypeRef Emitter::shaped_like(LLVMValueRef like, LLVMTypeRef element) const {
    return is_vector(like) ? vector_of(element) : element;
}

LLVMValueRef Emitter::constant(Number number) const {
    const DType carrier = number.dtype == bool_ ? bool_ : unsigned_like(number.dtype);
    return LLVMConstBitCast(LLVMConstInt(type(carrier), number.bits, 0), type(number.dtype));
}

LLVMValueRef Emitter::lane_numbers(DType dtype) const {
    std::vector<LLVMValueRef> numbers(lanes_);
    for (int lane = 0; lane < lanes_; ++lane) numbers[lane] = constant(Number::from(lane, dtype));
    return LLVMConstVector(numbers.data(), lanes_);
}

LLVMValueRef Emitter::spread(LLVMValueRef value) const {
    if (is_vector(value)) return value;
    LLVMBuilderRef builder = *this;
    if (LLVMIsAInstruction(value) != nullptr) {
        builder = side_builder_.get();
        LLVMPositionBuilder(builder, LLVMGetInstructionParent(value),
                            LLVMGetNextInstruction(value));
    }
    LLVMValueRef poison = LLVMGetPoison(vector_of(LLVMTypeOf(value)));
    return LLVMBuildShuffleVector(builder,
                                  LLVMBuildInsertElement(builder, poison, value, integer(0), ""),
                                  poison, LLVMConstNull(vector_of(type(int32))), "");
}

LLVMValueRef Emitter::shuffle(LLVMValueRef a, LLVMValueRef b, int count,
                              const std::function<int(int)>& source_of) const {
    std::vector<LLVMValueRef> sources(count);
    for (int lane = 0; lane < count; ++lane) sources[lane] = integer(source_of(lane));
    return LLVMBuildShuffleVector(*this, a, b, LLVMConstVector(sources.data(), count), "");
}

LLVMValueRef Emitter::mask_bits(LLVMValueRef mask) const {
    return LLVMBuildBitCast(*this, mask, LLVMIntTypeInContext(context_, lanes_), "");
}

LLVMValueRef Emitter::any(LLVMValueRef mask) const {
    return is_vector(mask) ? LLVMBuildIsNotNull(*this, mask_bits(mask), "") : mask;
}

LLVMValueRef Emitter::both(LLVMValueRef a, LLVMValueRef b) const {
    if (a == nullptr || b == nullptr) return a != nullptr ? a : b;
    return LLVMBuildAnd(*this, spread(a), spread(b), "");
}

LLVMValueRef Emitter::intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads,
                                std::vector<LLVMValueRef> arguments) const {
    const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
    expect(id != 0, "LLVM does not know an intrinsic");
    LLVMValueRef callee =
        LLVMGetIntrinsicDeclaration(module_, id, overloads.data(), overloads.size());
    return LLVMBuildCall2(*this, LLVMGlobalGetValueType(callee), callee, arguments.data(),
                          arguments.size(), "");
}

LLVMValueRef Emitter::call_library(const std::string& name,
                                   std::vector<LLVMValueRef> arguments) const {
    std::vector types(arguments.size(), LLVMTypeOf(arguments[0]));
    LLVMTypeRef signature = LLVMFunctionType(types[0], types.data(), types.size(), 0);
    LLVMValueRef callee = LLVMGetNamedFunction(module_, name.c_str());
    if (callee == nullptr) callee = LLVMAddFunction(module_, name.c_str(), signature);
    return LLVMBuildCall2(*this, signature, callee, arguments.data(), arguments.size(), "");
}

void Emitter::annotate(LLVMValueRef instruction, std::string_view kind,
                       std::vector<LLVMMetadataRef> fields) const {
    LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(context_, kind.data(), kind.size()),
                    LLVMMetadataAsValue(
                        context_, LLVMMDNodeInContext2(context_, fields.data(), fields.size())));
}

LLVMValueRef Emitter::stack_slot(LLVMTypeRef type) const {
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(function_);
    LLVMPositionBuilder(side_builder_.get(), entry, LLVMGetFirstInstruction(entry));
    return LLVMBuildAlloca(side_builder_.get(), type, "");
}

LLVMValueRef Emitter::branch(LLVMValueRef condition, const std::function<void()>& body,
                             const std::function<void()>& otherwise) const {
    LLVMBasicBlockRef taken = new_block();
    LLVMBasicBlockRef after = new_block();
    LLVMBasicBlockRef not_taken = otherwise ? new_block() : after;
    LLVMValueRef instruction = LLVMBuildCondBr(*this, condition, taken, not_taken);
    const auto fill = [&](LLVMBasicBlockRef block, const std::function<void()>& contents) {
        LLVMPositionBuilderAtEnd(*this, block);
        contents();
        LLVMBuildBr(*this, after);
    };
    fill(taken, body);
    if (otherwise) fill(not_taken, otherwise);
    LLVMPositionBuilderAtEnd(*this, after);
    return instruction;
}

void Emitter::mark_unlikely(LLVMValueRef branch) const {
    constexpr std::string_view name = "branch_weights";
    annotate(branch, "prof",
             {LLVMMDStringInContext2(context_, name.data(), name.size()),
              LLVMValueAsMetadata(integer(1)), LLVMValueAsMetadata(integer(1 << 20))});
}

void Emitter::repeat(const std::function<LLVMValueRef()>& condition,
                     const std::function<void()>& body) const {
    // The condition is tested before the loop and at its end, so that an iteration takes one
    // branch.
    LLVMBasicBlockRef inside = new_block();
    LLVMBasicBlockRef after = new_block();
    LLVMBuildCondBr(*this, condition(), inside, after);
    LLVMPositionBuilderAtEnd(*this, inside);
    body();
    LLVMBuildCondBr(*this, condition(), inside, after);
    LLVMPositionBuilderAtEnd(*this, after);
}

}  // namespace fusile::cpu
