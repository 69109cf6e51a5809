#include "graph/passes/pipeline.hpp"

#include "graph/ir/verify.hpp"
#include "graph/passes/copies.hpp"
#include "graph/passes/decompose.hpp"
#include "graph/passes/passes.hpp"

namespace fusile::graph {
namespace {

void run_in_bodies(Program& program, const Options& options, const PassContext& context);

Program run_in_order(Program program, const Options& options, const PassContext& context) {
    program = simplify_algebra(std::move(program), context);
    program = merge_common_subexpressions(std::move(program), context);

    // GELU is recognised without fusion too, since fusion must not change an elementwise result.
    program = recognise_gelu(std::move(program), context);
    if (options.fuse) {
        program = recognise_norms(std::move(program), context);
        program = recognise_softmax(std::move(program), context);
        program = recognise_attention(std::move(program), context);
    }
    program = order_contractions(std::move(program));
    program = pack_byte_products(std::move(program), context.target);
    program = compile_in_unpacking(std::move(program), context);

    program = decompose(std::move(program), context.target);
    program = fold_constants(std::move(program));
    program = merge_common_subexpressions(std::move(program), context);
    program = propagate_layouts(std::move(program));
    program = narrow_products(std::move(program), context.target);
    program = write_out_stacked_reductions(std::move(program));
    program = choose_piecewise_forms(std::move(program), context.target);

    run_in_bodies(program, options, context);
    return with_own_bases(std::move(program));
}

// The scalars of a loop or a branch are those of its bodies, one after the other.
void run_in_bodies(Program& program, const Options& options, const PassContext& context) {
    for (Operation& operation : program.operations) {
        auto* control = std::get_if<Control>(&operation.primitive);
        if (control == nullptr) continue;
        PassContext inner{context.target, context.guards, context.number_of(operation)};
        for (auto& body : control->bodies) {
            body = std::make_shared<Program>(
                with_own_outputs(run_in_order(*body, options, inner), control->carried));
            if (inner.first_scalar) *inner.first_scalar += body->scalar_count;
        }
    }
}

}  // namespace

Program run_passes(Program program, const Target& target, const Options& options,
                   ScalarGuards& guards) {
    program = run_in_order(std::move(program), options, {target, guards});
    verify_in_sanitized_builds(program);
    return program;
}

}  // namespace fusile::graph
