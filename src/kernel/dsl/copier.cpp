#include "kernel/dsl/copier.hpp"

#include "kernel/dsl/trace.hpp"

namespace fusile::lang {

ir::Kernel Copier::run() {
    return trace_kernel(old_.name, old_.group_size, [&] {
        ir::Kernel& fresh = builder().kernel();
        fresh.arrays = old_.arrays;
        fresh.arguments = old_.arguments;
        fresh.instructions.reserve(old_.instructions.size());
        copy_block(old_.body);
    });
}

void Copier::copy_block(std::span<const ir::Id> block) {
    for (const ir::Id id : block) visit(id);
}

void Copier::visit(ir::Id id) {
    builder().set_site(old_[id].site);
    copy(id);
}

ir::Instruction Copier::with_new_operands(ir::Id id) const {
    const ir::Instruction& x = old_[id];
    ir::Instruction fresh{x.kind,   x.dtype, x.width,     x.op,
                          x.detail, x.site,  x.immediate, x.operands};
    for (ir::Id& operand : fresh.operands) operand = renamed_[operand];
    return fresh;
}

void Copier::copy(ir::Id id) {
    const ir::Instruction& instruction = old_[id];
    if (!owns_blocks(instruction.kind)) return define(id, emit(with_new_operands(id)));
    if (const ir::Instruction& condition = builder()[operand_of(id, 0).id()];
        instruction.kind == ir::Kind::when && condition.kind == ir::Kind::constant) {
        return copy_block(condition.immediate != 0 ? instruction.body : instruction.otherwise);
    }
    const auto body = [&](ir::Id region) {
        renamed_[id] = region;
        copy_block(instruction.body);
    };
    builder().add_region(with_new_operands(id), body, [&] { copy_block(instruction.otherwise); });
}

}  // namespace fusile::lang
