#include "lower/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Id;
using ir::Kind;
using lang::Expr;

std::vector<Expr> as_values(const ir::Instruction& instruction) {
    std::vector<Expr> operands;
    operands.reserve(instruction.operands.size());
    for (const Id id : instruction.operands) operands.push_back(Expr::of(id));
    return operands;
}

class Rewriter {
public:
    Rewriter(const ir::Kernel& old, const Rule& rule)
        : old_(old), rule_(rule), renamed_(old.instructions.size()) {}

    void copy(const ir::Block& block) {
        for (const Id id : block) copy(id);
    }

private:
    void copy(Id id) {
        const ir::Instruction& old = old_[id];
        ir::Instruction fresh{old.kind, old.dtype, old.width, old.op, old.immediate, old.operands};
        for (Id& operand : fresh.operands) operand = renamed_[operand];

        if (old.kind == Kind::when) {
            if (const auto decided = as_constant(Expr::of(fresh.operands[0]))) {
                return copy(decided->bits != 0 ? old.body : old.otherwise);
            }
        }
        if (owns_blocks(old.kind)) {
            const auto body = [&](Id region) {
                renamed_[id] = region;
                copy(old.body);
            };
            lang::builder().add_region(std::move(fresh), body, [&] { copy(old.otherwise); });
            return;
        }
        const Replacement replacement =
            old.kind == Kind::apply ? rule_(old.op, as_values(fresh), old.dtype) : std::nullopt;
        renamed_[id] =
            replacement ? replacement->as(old.dtype).id() : lang::builder().add(std::move(fresh));
    }

    const ir::Kernel& old_;
    const Rule& rule_;
    std::vector<Id> renamed_;
};

}  // namespace

ir::Kernel rewrite(const ir::Kernel& kernel, const Rule& rule) {
    return lang::trace_kernel(kernel.name, kernel.group_size, [&] {
        ir::Kernel& fresh = lang::builder().kernel();
        fresh.arrays = kernel.arrays;
        fresh.arguments = kernel.arguments;
        fresh.instructions.reserve(kernel.instructions.size());
        Rewriter(kernel, rule).copy(kernel.body);
    });
}

std::optional<Number> as_constant(Expr value) {
    const ir::Instruction& instruction = definition(value);
    if (instruction.kind != Kind::constant) return std::nullopt;
    return instruction.constant();
}

std::vector<Expr> operands_of(Expr value, ir::Op op) {
    const ir::Instruction& instruction = definition(value);
    if (instruction.kind != Kind::apply || instruction.op != op) return {};
    return as_values(instruction);
}

}  // namespace fusile::lower
