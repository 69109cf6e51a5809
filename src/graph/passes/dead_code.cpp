#include "graph/ir/rewriter.hpp"
#include "graph/passes/passes.hpp"

namespace fusile::graph {

Program eliminate_dead_code(Program program) {
    std::vector<bool> is_live(program.operations.size());
    const auto use = [&](ValueId value) { is_live[program.values[value].operation] = true; };
    std::ranges::for_each(program.outputs, use);
    for (auto number = std::ssize(is_live) - 1; number >= 0; --number) {
        const Operation& operation = program.operations[number];
        const Primitive& primitive = operation.primitive;
        if (is<Input>(primitive) || count_checks(primitive) > 0 || communicates(primitive))
            is_live[number] = true;
        if (is_live[number]) std::ranges::for_each(operation.operands, use);
    }
    if (std::count(is_live.begin(), is_live.end(), false) == 0) return program;

    Rewriter live(program);
    for (std::size_t number = 0; number < is_live.size(); ++number) {
        if (is_live[number]) live.keep(program.operations[number]);
    }
    return std::move(live).finish();
}

}  // namespace fusile::graph
