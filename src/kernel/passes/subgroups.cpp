// Lowers subgroup ops to one 32-bit word at a time, using the device's own ops or shared memory.

#include <utility>

#include "kernel/dsl/trace.hpp"
#include "kernel/passes/passes.hpp"
#include "kernel/passes/translator.hpp"

namespace fusile::lower {
namespace {

using lang::Expr;

class Subgroups final : public Translator {
public:
    Subgroups(const ir::Kernel& kernel, const Target& target)
        : Translator(kernel), target_(target) {}

private:
    Expr exchange(const ir::Instruction& instruction, Expr value, Expr lane) override {
        if (instruction.kind == ir::Kind::ballot) return ballot(value);
        const auto exchanged = [&](Expr part) {
            return exchange_word(instruction, cast(part, uint32), lane);
        };
        const DType dtype = value.dtype();
        if (dtype == bool_) return exchanged(value) != 0;
        const DType word = unsigned_like(dtype);
        const Expr bits = bitcast(value, word);
        Expr received = cast(exchanged(bits), word);
        if (word == uint64) received = received | cast(exchanged(bits >> 32), word) << 32;
        return bitcast(received, dtype);
    }

    Expr ballot(Expr condition) {
        if (target_.features.subgroup_ops) return lang::ballot(condition);
        const Expr lane = bitcast(lang::local_id(int32), uint32) % target_.subgroup_size;
        Expr bits = cast(condition, uint32) << lane;
        for (unsigned bit = 1; std::cmp_less(bit, target_.subgroup_size); bit *= 2)
            bits = bits | exchange_word({.kind = ir::Kind::shuffle_xor, .immediate = bit}, bits, 0);
        return bits;
    }

    // Exchanges alternate between two areas, so that the barrier of one also ends the reads of the
    // previous one. Inside a loop or a branch the order is not known, so those exchanges use a
    // third area and a second barrier.
    Expr exchange_word(const ir::Instruction& instruction, Expr word, Expr lane) {
        if (target_.features.subgroup_ops) return Translator::exchange(instruction, word, lane);
        const int size = old().group_size;
        if (!areas_) areas_ = lang::shared_array(uint32, size * exchange_bytes / bytes_of(uint32));
        const bool is_nested = lang::builder().depth() > 0;
        const int start = size * (is_nested ? 2 : last_area_ ^= 1);
        const Expr self = lang::local_id(int32);
        const Expr first = self & -target_.subgroup_size;
        const Expr partner = instruction.kind == ir::Kind::broadcast ? first
                             : instruction.kind == ir::Kind::shuffle ? first + lane
                                                                     : self ^ instruction.immediate;
        areas_->store(self + start, word);
        lang::barrier();
        const Expr received = areas_->load(partner + start);
        if (is_nested) lang::barrier();
        return received;
    }

    const Target& target_;
    std::optional<lang::Array> areas_;
    int last_area_ = 0;
};

}  // namespace

ir::Kernel expand_subgroup_ops(const ir::Kernel& kernel, const Target& target) {
    return Subgroups(kernel, target).run();
}

}  // namespace fusile::lower
