#include "backends/cpu/uniformity.hpp"

#include <algorithm>

namespace fusile::cpu {
namespace {

using ir::Kind;

struct Propagation {
    /// `divergent` is the depth of the innermost block that only some lanes may be in.
    void walk(const ir::Block& block, int depth, int divergent) {
        for (const ir::Id id : block) {
            const ir::Instruction& x = kernel[id];
            const bool from_operands =
                std::ranges::any_of(x.operands, [&](ir::Id operand) { return varying[operand]; });
            depths[id] = depth;
            if (x.kind == Kind::assign) {
                if (from_operands || divergent > depths[x.operands[0]])
                    varying[x.operands[0]] = true;
            } else if (x.kind == Kind::local_id || is_atomic(x.kind) ||
                       (from_operands && x.kind != Kind::broadcast && x.kind != Kind::ballot)) {
                varying[id] = true;
            }
            walk(x.body, depth + 1, from_operands ? depth + 1 : divergent);
            walk(x.otherwise, depth + 1, from_operands ? depth + 1 : divergent);
        }
    }

    const ir::Kernel& kernel;
    std::vector<bool> varying = std::vector<bool>(kernel.instructions.size());
    std::vector<int> depths = std::vector<int>(kernel.instructions.size());
};

}  // namespace

std::vector<bool> find_varying(const ir::Kernel& kernel) {
    // An assignment late in a loop changes a read early in it, so this iterates to a fixed point.
    Propagation found{kernel};
    for (std::vector<bool> before; before != found.varying;) {
        before = found.varying;
        found.walk(kernel.body, 0, 0);
    }
    return found.varying;
}

}  // namespace fusile::cpu
