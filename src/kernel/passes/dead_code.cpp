#include <vector>

#include "kernel/passes/passes.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Block;
using ir::Id;
using ir::Kind;

// Records what each instruction keeps alive: its operands, the region around it and, for a
// variable, its assignments.
void link(const ir::Kernel& kernel, const Block& block, const Block& region,
          std::vector<Block>& needs) {
    for (const Id id : block) {
        const ir::Instruction& instruction = kernel[id];
        needs[id] = instruction.operands;
        needs[id].insert(needs[id].end(), region.begin(), region.end());
        if (instruction.kind == Kind::assign) needs[instruction.operands[0]].push_back(id);
        if (owns_blocks(instruction.kind)) {
            link(kernel, instruction.body, {id}, needs);
            link(kernel, instruction.otherwise, {id}, needs);
        }
    }
}

}  // namespace

ir::Kernel remove_dead_code(const ir::Kernel& kernel) {
    std::vector<Block> needs(kernel.instructions.size());
    link(kernel, kernel.body, {}, needs);

    Block pending;
    for_each_instruction(kernel, kernel.body, [&](Id id) {
        if (has_effect(kernel[id].kind)) pending.push_back(id);
    });
    std::vector<bool> live(kernel.instructions.size());
    while (!pending.empty()) {
        const Id id = pending.back();
        pending.pop_back();
        if (live[id]) continue;
        live[id] = true;
        pending.insert(pending.end(), needs[id].begin(), needs[id].end());
    }

    ir::Kernel pruned = kernel;
    const auto is_dead = [&](Id id) { return !live[id]; };
    std::erase_if(pruned.body, is_dead);
    for (ir::Instruction& instruction : pruned.instructions) {
        std::erase_if(instruction.body, is_dead);
        std::erase_if(instruction.otherwise, is_dead);
    }
    return rewrite(pruned, [](auto...) { return Replacement(); });
}

}  // namespace fusile::lower
