#include "kernel/passes/pipeline.hpp"

#include <algorithm>

#include "kernel/ir/verify.hpp"
#include "kernel/passes/passes.hpp"

namespace fusile::lower {
namespace {

// No step changes the bits of a result.
ir::Kernel optimise(ir::Kernel kernel) {
    forward_variables(kernel);
    kernel = fold_constants(kernel);
    kernel = simplify_indices(kernel);
    kernel = fold_constants(kernel);
    hoist_loop_invariants(kernel);
    merge_common_subexpressions(kernel);
    return remove_dead_code(kernel);
}

ir::Kernel legalise(ir::Kernel kernel, const Target& target) {
    const Features& has = target.features;
    const bool is_fast = kernel.float_mode.is_fast;
    if (std::ranges::any_of(kernel.instructions, is_complex, &ir::Instruction::dtype))
        kernel = split_complex_numbers(expand_derived_functions_of_complexes(kernel));
    if (has.interprets_everything) return kernel;

    // First the ops are lowered. Each step may emit ops that a later one removes.
    if (contains(kernel, ir::Kind::round_pair) && !kernel.float_mode.flushes_subnormals)
        kernel = pair_half_floats(fold_constants(kernel));
    if (is_fast) kernel = contract_to_fma(kernel);
    kernel = expand_compound_ops(kernel);
    kernel = widen_half_floats(kernel);
    kernel = expand_derived_functions(kernel, has);
    kernel = expand_rarer_functions(kernel, has);
    kernel = expand_half_casts(kernel, has);
    kernel = expand_floored_division(kernel);
    if (!has.remainders) kernel = expand_float_remainders(kernel);
    if (target.processor == Processor::cpu &&
        std::ranges::count(kernel.instructions, uint8, &ir::Instruction::dtype) != 0)
        kernel = widen_bit_fields(kernel);
    kernel = guard_partial_ops(kernel, has);
    if (!has.ieee_arithmetic) kernel = handle_special_values_on_bits(kernel);
    kernel = expand_common_functions(kernel, has);
    if (!has.mul_hi) kernel = expand_mul_hi(kernel, has);
    if (!has.dot_bytes &&
        std::ranges::count(kernel.instructions, ir::Op::dot_bytes, &ir::Instruction::op) != 0)
        kernel = expand_dot_bytes(kernel);
    if (!has.float_atomics || !has.wide_atomics) kernel = expand_atomics(kernel, has);
    if (!has.subgroup_ops || !has.subgroup_ops_on_any_type)
        kernel = expand_subgroup_ops(kernel, target);
    kernel = vectorise_superwords(optimise(std::move(kernel)), target);

    // Integer types are lowered last, because ranges and identities are easier to see in whole
    // values.
    if (!has.remainders) kernel = expand_signed_remainders(kernel);
    if (!has.narrow_integers) kernel = widen_narrow_types(kernel);
    if (!has.int64) kernel = split_wide_integers(kernel);
    if (!has.int64 && !has.mul_hi) kernel = expand_mul_hi(kernel, has);
    if (!has.narrow_integers || !has.int64) kernel = optimise(std::move(kernel));
    // A decoding step on an H100 was slower with it, so only the check device gets it.
    if (has.dependent_launch && has.finds_faults) kernel = overlap_launch(kernel, target);
    return kernel;
}

}  // namespace

ir::Kernel lower(const ir::Kernel& kernel, const Target& target) {
    ir::verify(kernel);
    ir::Kernel lowered = legalise(kernel, target);
    lowered.float_mode = kernel.float_mode;
    lowered.sites = kernel.sites;
    ir::verify(lowered);
    return lowered;
}

}  // namespace fusile::lower
