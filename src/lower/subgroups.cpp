// Subgroup ops one 32-bit word at a time: by the device's own, or else through shared memory.

#include "lang/trace.hpp"
#include "lower/passes.hpp"
#include "lower/translator.hpp"

namespace fusile::lower {
namespace {

using lang::Expr;

class Subgroups final : public Translator {
public:
    Subgroups(const ir::Kernel& kernel, const Target& target)
        : Translator(kernel), target_(target) {}

private:
    Expr exchange(const ir::Instruction& instruction, Expr value) override {
        const DType dtype = value.dtype();
        if (dtype == bool_) return exchange_word(instruction, cast(value, uint32)) != 0;
        const DType word = unsigned_like(dtype);
        const Expr bits = bitcast(value, word);
        Expr received = cast(exchange_word(instruction, cast(bits, uint32)), word);
        if (word == uint64)
            received = received | cast(exchange_word(instruction, cast(bits >> 32, uint32)), word)
                                      << 32;
        return bitcast(received, dtype);
    }

    // Exchanges take two areas in turn, so that the barrier of one also ends the reads of the one
    // before. In a loop or a branch the turn is not known: they have a third, and a second barrier.
    Expr exchange_word(const ir::Instruction& instruction, Expr word) {
        if (target_.features.subgroup_ops) return Translator::exchange(instruction, word);
        const int size = old().group_size;
        if (!areas_) areas_ = lang::shared_array(uint32, size * exchange_bytes / bytes_of(uint32));
        const bool is_nested = lang::builder().depth() > 0;
        const int start = size * (is_nested ? 2 : turn_ ^= 1);
        const Expr self = lang::local_id(int32);
        const Expr partner = instruction.kind == ir::Kind::broadcast ? self & -target_.subgroup_size
                                                                     : self ^ instruction.immediate;
        areas_->store(self + start, word);
        lang::barrier();
        const Expr received = areas_->load(partner + start);
        if (is_nested) lang::barrier();
        return received;
    }

    const Target& target_;
    std::optional<lang::Array> areas_;
    int turn_ = 0;
};

}  // namespace

ir::Kernel expand_subgroup_ops(const ir::Kernel& kernel, const Target& target) {
    return Subgroups(kernel, target).run();
}

}  // namespace fusile::lower
