// Redundancy elimination: variable forwarding, loop-invariant code motion and CSE.

#include <algorithm>
#include <set>
#include <tuple>

#include "kernel/passes/passes.hpp"

namespace fusile::lower {
namespace {

using ir::Block;
using ir::Id;
using ir::Instruction;
using ir::Kind;

// Goes through the kernel in order, and drops each instruction for which `earlier_duplicate` names
// another with the same value. `leave` is called at the end of each block.
template <class Duplicate, class Leave>
void remove_duplicates(ir::Kernel& kernel, Duplicate earlier_duplicate, Leave leave) {
    std::vector<Id> renamed(kernel.instructions.size());
    const auto walk = [&](auto& self, Block& block) -> void {
        Block kept;
        for (const Id id : block) {
            Instruction& instruction = kernel.instructions[id];
            for (Id& operand : instruction.operands) operand = renamed[operand];
            renamed[id] = earlier_duplicate(id);
            if (renamed[id] == id) kept.push_back(id);
            self(self, instruction.body);
            self(self, instruction.otherwise);
        }
        block = std::move(kept);
        leave(block);
    };
    walk(walk, kernel.body);
}

// Loads are not hoisted, since a loop may run no iteration. Nor is code under a `when`, which may
// rarely run.
void hoist(ir::Kernel& kernel, Block& block, std::vector<bool>& in_loop) {
    Block result;
    for (const Id id : block) {
        Instruction& region = kernel.instructions[id];
        hoist(kernel, region.body, in_loop);
        hoist(kernel, region.otherwise, in_loop);
        if (is_loop(region.kind)) {
            Block kept;
            in_loop[id] = true;
            for (const Id inner : region.body) {
                const Instruction& instruction = kernel[inner];
                in_loop[inner] =
                    !is_pure(kernel, instruction) || instruction.kind == Kind::load ||
                    std::ranges::any_of(instruction.operands, [&](Id x) { return in_loop[x]; });
                (in_loop[inner] ? kept : result).push_back(inner);
            }
            region.body = std::move(kept);
        }
        result.push_back(id);
    }
    block = std::move(result);
}

}  // namespace

void forward_variables(ir::Kernel& kernel) {
    std::vector<bool> assigned(kernel.instructions.size());
    for_each_instruction(kernel, kernel.body, [&](Id id) {
        if (kernel[id].kind == Kind::assign) assigned[kernel[id].operands[0]] = true;
    });
    const auto initial_value = [&](Id id) {
        if (kernel[id].kind != Kind::read || assigned[kernel[id].operands[0]]) return id;
        return kernel[kernel[id].operands[0]].operands[0];
    };
    remove_duplicates(kernel, initial_value, [](const Block&) {});
}

void hoist_loop_invariants(ir::Kernel& kernel) {
    std::vector<bool> in_loop(kernel.instructions.size());
    hoist(kernel, kernel.body, in_loop);
}

void merge_common_subexpressions(ir::Kernel& kernel) {
    const auto key = [&](Id id) {
        const Instruction& x = kernel[id];
        return std::tie(x.kind, x.op, x.dtype, x.width, x.immediate, x.operands);
    };
    const auto before = [&](Id a, Id b) { return key(a) < key(b); };
    std::set<Id, decltype(before)> visible(before);
    remove_duplicates(
        kernel, [&](Id id) { return is_pure(kernel, kernel[id]) ? *visible.insert(id).first : id; },
        [&](const Block& ended) {
            for (const Id id : ended) visible.erase(id);
        });
}

}  // namespace fusile::lower
