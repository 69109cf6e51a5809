#include "lower/pipeline.hpp"

#include "ir/verify.hpp"
#include "lower/passes.hpp"

namespace fusile::lower {

ir::Kernel lower(ir::Kernel kernel, const Target& target) {
    ir::verify(kernel);
    if (target.features.interprets_everything) return kernel;

    // Legalise. Each step may use ops that a later one removes.
    kernel = widen_half_floats(kernel);
    kernel = expand_half_casts(kernel, target.features);
    kernel = expand_composite_ops(kernel, target.features);
    kernel = guard_partial_ops(kernel, target.features);

    // Optimise. No step changes the bits of a result.
    forward_variables(kernel);
    kernel = fold_constants(kernel);
    kernel = simplify_indices(kernel);
    kernel = fold_constants(kernel);
    hoist_loop_invariants(kernel);
    merge_common_subexpressions(kernel);
    kernel = remove_dead_code(kernel);

    ir::verify(kernel);
    return kernel;
}

}  // namespace fusile::lower
