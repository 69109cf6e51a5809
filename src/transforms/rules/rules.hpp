// What each primitive does under the transforms. A rule is called only if an operand is marked.
#pragma once

#include "transforms/step.hpp"

namespace fusile::transforms {

struct Rules {
    /// The results' tangents, from the operands'.
    Tensors (*jvp)(Step& step, const Tensors& tangents) = nullptr;
    /// The marked operands' cotangents, from the results'.
    Tensors (*vjp)(Step& step, const Tensors& cotangents) = nullptr;
    /// The results. They and the marked operands have the batch as their first axis.
    Tensors (*batch)(Step& step) = nullptr;
    /// Sets the results and the residuals, if `vjp` needs any.
    void (*prepare)(Step& step) = nullptr;
};

/// Null for the primitives that have no operands, and for those that only plans hold.
const Rules* rules_of(const graph::Primitive& primitive);
/// Its primitive's, unless the step has nothing to work on.
const Rules* rules_of(const Step& step);

extern const Rules elementwise_rules, detach_rules;
extern const Rules reshape_rules, permute_rules, expand_rules, slice_rules, as_strided_rules;
extern const Rules pad_rules, concat_rules;
extern const Rules gather_rules, scatter_rules, update_slice_rules;
extern const Rules reduce_rules, scan_rules, sort_rules;
extern const Rules matmul_rules, conv_rules, factorise_rules, collective_rules;
extern const Rules attention_rules, attention_vjp_rules;
extern const Rules cond_rules, while_rules, scan_loop_rules;
extern const Rules custom_rules, launch_rules;

/// The derivatives of `composite`, which computes the step's results from its operands.
Tensors jvp_through(const Step& step, const FlatFunction& composite, const Tensors& tangents);
Tensors vjp_through(const Step& step, const FlatFunction& composite, const Tensors& cotangents);

/// For an op that is linear in its first operand.
Tensors jvp_of_linear(Step& step, const Tensors& tangents);

/// `f` of all the operands, as a function of one position of those that are batches.
FlatFunction of_each_position(const Step& step, FlatFunction f);

/// The operands, with those that are not batches repeated.
Tensors batches_of(const Step& step);
/// For an op that treats a new first axis as it does any other.
Tensors batch_alike(Step& step);
graph::Slice with_batch_axis(const graph::Slice& region);

}  // namespace fusile::transforms
