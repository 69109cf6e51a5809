#include "graph/passes/pipeline.hpp"

#include "graph/ir/verify.hpp"
#include "graph/passes/copies.hpp"
#include "graph/passes/decompose.hpp"

namespace fusile::graph {

Program run_passes(Program program, const Target& target, const Options& options,
                   ScalarGuards& guards) {
    for (Operation& operation : program.operations) {
        auto* control = std::get_if<Control>(&operation.primitive);
        if (control == nullptr) continue;
        for (auto& body : control->bodies) {
            body = std::make_shared<Program>(
                with_own_outputs(run_passes(*body, target, options, guards), control->carried));
        }
    }
    program = with_own_bases(decompose(std::move(program), target));
    verify_in_sanitized_builds(program);
    return program;
}

}  // namespace fusile::graph
