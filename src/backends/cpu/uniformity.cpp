#include "backends/cpu/uniformity.hpp"

#include <algorithm>

namespace fusile::cpu {
namespace {

using ir::Kind;

void propagate(const ir::Kernel& kernel, const ir::Block& block, bool divergent,
               std::vector<bool>& varying) {
    for (const ir::Id id : block) {
        const ir::Instruction& instruction = kernel[id];
        const bool from_operands =
            std::ranges::any_of(instruction.operands, [&](ir::Id x) { return varying[x]; });
        if (instruction.kind == Kind::assign) {
            if (from_operands || divergent) varying[instruction.operands[0]] = true;
        } else if (instruction.kind == Kind::local_id || is_atomic(instruction.kind) ||
                   (from_operands && instruction.kind != Kind::broadcast)) {
            varying[id] = true;
        }
        propagate(kernel, instruction.body, divergent || from_operands, varying);
        propagate(kernel, instruction.otherwise, divergent || from_operands, varying);
    }
}

}  // namespace

std::vector<bool> find_varying(const ir::Kernel& kernel) {
    // An assignment late in a loop changes a read early in it, so this goes round until it settles.
    std::vector<bool> varying(kernel.instructions.size());
    for (std::vector<bool> before; before != varying;) {
        before = varying;
        propagate(kernel, kernel.body, false, varying);
    }
    return varying;
}

}  // namespace fusile::cpu
