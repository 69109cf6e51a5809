#include "kernel/passes/rewrite.hpp"

#include "kernel/dsl/copier.hpp"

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

class Rewriter final : public lang::Copier {
public:
    Rewriter(const ir::Kernel& old, const Rule& rule) : Copier(old), rule_(rule) {}

private:
    void copy(Id id) override {
        if (old()[id].kind != Kind::apply) return Copier::copy(id);
        ir::Instruction fresh = with_new_operands(id);
        const Replacement replacement = rule_(fresh.op, as_values(fresh), fresh.dtype);
        define(id, replacement ? replacement->as(fresh.dtype) : lang::emit(std::move(fresh)));
    }

    const Rule& rule_;
};

}  // namespace

ir::Kernel rewrite(const ir::Kernel& kernel, const Rule& rule) {
    return Rewriter(kernel, rule).run();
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
