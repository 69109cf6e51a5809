#include "graph/ir/verify.hpp"

#include "base/types/error.hpp"
#include "graph/ir/infer.hpp"

namespace fusile::graph {
namespace {

void verify_types(const Program& program, const Operation& operation) {
    std::vector<TensorType> operands;
    for (const ValueId operand : operation.operands) {
        if (operand < 0 || operand >= operation.first_result)
            fail<ValueError>("its operand %{} does not come before it", operand);
        operands.push_back(program.type(operand));
    }
    const std::vector<TensorType> stated = program.result_types(operation);
    require_same_types("a result", infer(operation.primitive, operands, stated), stated);
}

std::string located(const Operation& operation, const Error& error) {
    return fmt::format("{} at {}: {}", operation.origin.op, to_string(operation.origin.site),
                       error.what());
}

}  // namespace

void verify(const Program& program) {
    for (const Operation& operation : program.operations) {
        for (const Program* body : bodies_of(operation.primitive)) verify(*body);
        try {
            verify_types(program, operation);
        } catch (const IndexError& error) {
            throw IndexError(located(operation, error));
        } catch (const Error& error) {
            throw ShapeError(located(operation, error));
        }
    }
}

void verify_in_sanitized_builds([[maybe_unused]] const Program& program) {
#ifdef FUSILE_SANITIZED
    try {
        verify(map_sizes(program, [](const Dim& size) { return example_of(size); }));
    } catch (const Error& error) {
        internal_error(error.what());
    }
#endif
}

}  // namespace fusile::graph
