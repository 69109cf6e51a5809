// Declares the kernel passes. pipeline.cpp gives their order.
#pragma once

#include "base/types/target.hpp"
#include "kernel/ir/kernel.hpp"

namespace fusile::lower {

/// Turns jumps into flags and branches, and unrolls the loops that ask for it.
ir::Kernel remove_jumps(const ir::Kernel& kernel);

/// Rewrites a kernel for a CPU. The new group is one subgroup of `lanes`, which runs the old
/// group's subgroups one after another from each barrier to the next. The result has no local
/// arrays.
ir::Kernel split_at_barriers(const ir::Kernel& kernel, int lanes);

/// Afterwards no value or array is complex.
ir::Kernel split_complex_numbers(const ir::Kernel& kernel);

/// Writes `sign`, `nextafter`, `integer_power` and the like in simpler ops. Afterwards bits are
/// counted in uint32 alone.
ir::Kernel expand_compound_ops(const ir::Kernel& kernel);

/// Contracts a multiplication and an addition into an `fma`. This is the only pass that changes
/// results.
ir::Kernel contract_to_fma(const ir::Kernel& kernel);

/// Computes the operands of `round_pair` two at a time, where that gives the same bits, and
/// converts fields of a few bits to floats without the conversion unit.
ir::Kernel pair_half_floats(const ir::Kernel& kernel);

/// Computes on 8- and 16-bit floats in float32, rounding after each op. Afterwards they are only
/// moved, selected, and cast to and from float32.
ir::Kernel widen_half_floats(const ir::Kernel& kernel);

/// Writes those casts in integer ops where the device has no instruction for them.
ir::Kernel expand_half_casts(const ir::Kernel& kernel, const Features& features);

/// Writes floored division, and a float's whole quotient, with `fmod`.
ir::Kernel expand_floored_division(const ir::Kernel& kernel);

/// After both of these, `fmod` remains only on unsigned integers.
ir::Kernel expand_float_remainders(const ir::Kernel& kernel);
ir::Kernel expand_signed_remainders(const ir::Kernel& kernel);

/// Shifts and masks a byte in 32 bits, if the result is widened anyway.
ir::Kernel widen_bit_fields(const ir::Kernel& kernel);

/// Gives each op the meaning that the op table defines, where hardware has another or none.
/// Afterwards no integer division traps, no shift count is out of range, no `cast` goes from a
/// float to an integer or to bool, and `minimum` and `maximum` remain only for integers and where
/// the device has them.
ir::Kernel guard_partial_ops(const ir::Kernel& kernel, const Features& features);

/// Computes comparisons, signs and the math functions' special cases from a float's bits.
ir::Kernel handle_special_values_on_bits(const ir::Kernel& kernel);

/// Replaces a derived function of complex numbers by its formula, for `split_complex_numbers`.
ir::Kernel expand_derived_functions_of_complexes(const ir::Kernel& kernel);

/// These inline the math functions that the device lacks. Each may emit functions that a later one
/// expands. The last handles exp, log, sin, cos, tanh, erf and rsqrt.
ir::Kernel expand_derived_functions(const ir::Kernel& kernel, const Features& features);
ir::Kernel expand_rarer_functions(const ir::Kernel& kernel, const Features& features);
ir::Kernel expand_common_functions(const ir::Kernel& kernel, const Features& features);

ir::Kernel expand_mul_hi(const ir::Kernel& kernel, const Features& features);
ir::Kernel expand_dot_bytes(const ir::Kernel& kernel);
ir::Kernel expand_atomics(const ir::Kernel& kernel, const Features& features);
ir::Kernel expand_subgroup_ops(const ir::Kernel& kernel, const Target& target);

/// Lets the kernel start while earlier ones still run. It prefetches what it will first load, and
/// then waits for them.
ir::Kernel overlap_launch(const ir::Kernel& kernel, const Target& target);

/// Afterwards no value or array is narrower than 32 bits, but for bool values.
ir::Kernel widen_narrow_types(const ir::Kernel& kernel);
/// Afterwards no value or array is a 64-bit integer.
ir::Kernel split_wide_integers(const ir::Kernel& kernel);

/// Replaces the reads of variables that are never assigned by their initial values.
void forward_variables(ir::Kernel& kernel);

/// Evaluates exact ops on constants, and applies the identities that hold for every operand.
ir::Kernel fold_constants(const ir::Kernel& kernel);

/// Simplifies integer algebra. It moves constants to the outside of sums, where they become address
/// offsets, and removes the divisions and comparisons whose results follow from known ranges.
ir::Kernel simplify_indices(const ir::Kernel& kernel);

void hoist_loop_invariants(ir::Kernel& kernel);
void merge_common_subexpressions(ir::Kernel& kernel);

/// Gives a CPU's lanes the like statements of a kernel that has one invocation and no branches. The
/// kernel must be optimised. Returns it as it is unless that saves many instructions.
ir::Kernel vectorise_superwords(ir::Kernel kernel, const Target& target);

/// Drops what no write to memory depends on, and numbers the rest in order.
ir::Kernel remove_dead_code(const ir::Kernel& kernel);

}  // namespace fusile::lower
