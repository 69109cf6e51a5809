#include "graph/copies.hpp"

#include <set>

namespace fusile::graph {

Program with_own_bases(const Program& program, const std::vector<bool>& is_writable) {
    std::vector<int> uses(program.values.size());
    for (const Operation& operation : program.operations) {
        for (const ValueId operand : operation.operands) ++uses[operand];
    }
    for (const ValueId output : program.outputs) ++uses[output];
    const auto needs_copy = [&](ValueId base) {
        const Primitive& producer = program.producer(base).primitive;
        if (is<Blank>(producer)) return false;
        return uses[base] > 1 ||
               !(is<Input>(producer) ? is_writable[base] : owns_its_buffers(producer));
    };

    Program safe;
    std::vector<ValueId> renamed;
    for (const Operation& operation : program.operations) {
        std::vector<ValueId> operands;
        for (const ValueId operand : operation.operands) operands.push_back(renamed[operand]);
        for (int result = 0; result < operation.result_count; ++result) {
            const auto base = overwritten_operand(operation.primitive, result);
            if (!base || !needs_copy(operation.operands[*base])) continue;
            operands[*base] =
                safe.add(Copy{}, {operands[*base]}, {safe.type(operands[*base])}, operation.origin);
        }
        const ValueId first = safe.add(operation.primitive, std::move(operands),
                                       program.result_types(operation), operation.origin);
        for (int result = 0; result < operation.result_count; ++result)
            renamed.push_back(first + result);
    }
    for (const ValueId output : program.outputs) safe.outputs.push_back(renamed[output]);
    return safe;
}

Program with_own_outputs(Program program, int carried) {
    std::set<ValueId> taken;
    for (int place = 0; place < std::ssize(program.outputs); ++place) {
        ValueId& output = program.outputs[place];
        const ValueId owner = program.owner_of(program.before_reshapes(output));
        const bool is_anothers =
            is<Input>(program.producer(owner).primitive) && (owner != place || place >= carried);
        if (is_anothers || !taken.insert(owner).second)
            output = program.add(Copy{}, {output}, {program.type(output)},
                                 program.producer(output).origin);
    }
    return program;
}

}  // namespace fusile::graph
