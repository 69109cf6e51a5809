// The scalars of a run are left alone, so that a new value needs no new plan. What follows from a
// graph's weights is folded by transforms/folded_weights.cpp, which can run kernels.

#include "graph/passes/passes.hpp"
#include "graph/passes/replacing.hpp"

namespace fusile::graph {

Program fold_constants(Program program) {
    std::vector<std::optional<Number>> known(program.values.size());
    Replacements folded;
    for (int number = 0; number < std::ssize(program.operations); ++number) {
        const Operation& operation = program.operations[number];
        const TensorType& type = program.type(operation.first_result);
        std::optional<Number>& result = known[operation.first_result];
        if (is_complex(type.dtype)) continue;
        if (const auto* constant = std::get_if<Constant>(&operation.primitive)) {
            if (!operation.first_scalar && !constant->argument) result = constant->value;
        } else if (is_view(operation.primitive)) {
            result = known[operation.operands[0]];
        } else if (const auto op = scalar_op_of(program, operation.first_result)) {
            std::vector<Number> operands;
            for (const ValueId operand : operation.operands) {
                if (known[operand]) operands.push_back(*known[operand]);
            }
            if (operands.size() < operation.operands.size() ||
                ir::info(*op).accuracy != ir::Accuracy::exact ||
                operation.origin.numerics.flush_subnormals)
                continue;
            result = ir::evaluate(*op, operands, type.dtype);
            folded[number] = [&](Builder& out) { return out.add(Constant{*result}, {}, type); };
        }
    }
    return replaced(std::move(program), folded);
}

}  // namespace fusile::graph
