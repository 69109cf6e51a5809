// Functions with rules of their own, checkpoints, and users' kernels.

#include <fusile/custom_rules.hpp>

#include "base/types/error.hpp"
#include "transforms/batching.hpp"
#include "transforms/control.hpp"
#include "transforms/derivatives.hpp"
#include "transforms/rules/rules.hpp"
#include "transforms/user_rules.hpp"

namespace fusile::transforms {
namespace {

using graph::Custom;
using Derivative = detail::CustomRules::Derivative;

bool has_derivative_rule(const Custom& custom) {
    return custom.rules && (custom.rules->jvp || custom.rules->vjp);
}

Tensors arguments_of(const Step& step) {
    const int count = step.as<Custom>().arguments;
    if (any_set(tail(step.is_marked, count))) {
        fail<ValueError>(
            "{} at {}: its function captures a tensor that is being transformed, which its rule "
            "cannot see; "
            "pass that as an argument",
            step.call.op(), to_string(step.call.origin().site));
    }
    return head(step.operands, count);
}

// The VJP of a linear function is its transpose, at any point.
Tensors by_rule(Step& step, bool is_reverse, const Tensors& directions) {
    const detail::CustomRules& rules = *step.as<Custom>().rules;
    const bool is_rule_reverse = static_cast<bool>(rules.vjp);
    const Tensors arguments = arguments_of(step);
    const FlatFunction linear = as_linear(step.call, is_rule_reverse ? rules.vjp : rules.jvp,
                                          is_rule_reverse, arguments, step.results());
    if (is_reverse == is_rule_reverse) return linear(directions);
    const Tensors& models = is_reverse ? arguments : step.results();
    const Closure closure = trace_functions(step.call, models, {linear});
    const Tensors zeros = or_zeros(step.call, Tensors(models.size()), models);
    const Tape tape(closure.graphs[0], joined(zeros, closure.captured),
                    is_reverse ? step.is_marked : are_inexact(step.types));
    return head(tape.vjp(directions), models.size());
}

Tensors custom_jvp(Step& step, const Tensors& tangents) {
    const Custom& custom = step.as<Custom>();
    if (has_derivative_rule(custom)) return by_rule(step, false, head(tangents, custom.arguments));
    if (custom.rules) return run_jvp(*custom.body, step.operands, tangents).tangents;
    const Flags has_tangent = are_inexact(step.types);
    Pieces both(add_custom(step.call, custom, [&](const Tensors&) {
        return with_tangents(step.call, run_jvp(*custom.body, step.operands, tangents),
                             has_tangent);
    }));
    step.set_results(both.next(step.types.size()));
    return both.next(has_tangent);
}

Tensors custom_vjp(Step& step, const Tensors& cotangents) {
    const Custom& custom = step.as<Custom>();
    if (has_derivative_rule(custom)) return by_rule(step, true, cotangents);
    const auto vjp = [&](const Tensors&) {
        const Tensors of_operands =
            Tape(custom.body, step.operands, step.is_marked).vjp(cotangents);
        return chosen(or_zeros(step.call, of_operands, step.operands), step.is_marked);
    };
    return Pieces(custom.rules ? vjp({})
                               : add_custom(step.call, {Custom::Kind::recomputation, nullptr}, vjp))
        .next(step.is_marked);
}

Derivative batched_rule(const Derivative& rule, bool is_reverse, graph::Origin origin,
                        const Dim& size) {
    if (!rule) return {};
    return [=](const Tensors& arguments, const Tensors& results, const Tensors& directions) {
        const Call call(origin);
        const auto of_one = [&](const Tensors& all) {
            Pieces pieces(all);
            const Tensors own_arguments = pieces.next(arguments.size());
            const Tensors own_results = pieces.next(results.size());
            return as_linear(call, rule, is_reverse, own_arguments, own_results)(pieces.rest());
        };
        return map_batch(call, of_one, joined(arguments, results, directions), size);
    };
}

Tensors batch_custom(Step& step) {
    Custom custom = step.as<Custom>();
    const graph::Subgraph& body = *step.as<Custom>().body;
    const Dim& size = step.batch_size();
    if (!custom.rules)
        return add_custom(step.call, custom, [&](const Tensors&) {
            return run_batched(step.call, body, step.operands, step.is_marked, size);
        });

    const Tensors batches = as_batches(step.call, arguments_of(step), step.is_marked, size);
    if (custom.rules->vmap) {
        Types wanted = step.types;
        for (graph::TensorType& type : wanted) type.shape.insert(type.shape.begin(), size);
        Tensors results = as_callers(custom.rules->vmap)(batches);
        require_types(step.call, "a batch of results and the rule's", wanted, results);
        return results;
    }
    custom.rules = std::make_shared<detail::CustomRules>(
        detail::CustomRules{batched_rule(custom.rules->jvp, false, step.call.origin(), size),
                            batched_rule(custom.rules->vjp, true, step.call.origin(), size)});
    const auto of_batches = [&](const Tensors& arguments) {
        return run_batched(step.call, body,
                           joined(arguments, tail(step.operands, arguments.size())),
                           Flags(arguments.size(), true), size);
    };
    return add_custom(step.call, custom, of_batches, batches);
}

Tensors refuse_kernel(Step& step, const Tensors& /*derivatives*/) {
    fail<TypeError>(
        "kernel {}, launched at {}, has no derivative; wrap the launch in fu::custom_vjp, or "
        "detach its operands",
        step.as<graph::Launch>().kernel->name, to_string(step.call.origin().site));
}

// One launch for each position.
Tensors batch_launch(Step& step) {
    return add_scan_loop(step.call, of_each_position(step, std::bind_front(&Step::on, &step)), {},
                         chosen(step.operands, step.is_marked), step.batch_size(), false);
}

}  // namespace

const Rules custom_rules{custom_jvp, custom_vjp, batch_custom};
const Rules launch_rules{refuse_kernel, refuse_kernel, batch_launch};

}  // namespace fusile::transforms
