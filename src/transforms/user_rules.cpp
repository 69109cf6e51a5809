#include "transforms/user_rules.hpp"

#include <algorithm>

#include "api/tracing.hpp"
#include "transforms/numbers.hpp"
#include "transforms/replayer.hpp"

namespace fusile::transforms {
namespace {

Types with_batch(Types types, const Dim& batch) {
    for (graph::TensorType& type : types) type.shape.insert(type.shape.begin(), batch);
    return types;
}

}  // namespace

FlatFunction as_linear(const Call& call, const detail::CustomRules::Derivative& rule,
                       bool is_reverse, const Tensors& arguments, const Tensors& results) {
    return [&call, &rule, is_reverse, arguments, results](const Tensors& directions) {
        const Tensors& models = is_reverse ? arguments : results;
        const Tensors given = or_zeros(call, directions, is_reverse ? results : arguments);
        Tensors derivatives =
            as_callers([&](const Tensors& x) { return rule(arguments, results, x); })(given);
        for (std::size_t i = 0; i < std::min(derivatives.size(), models.size()); ++i)
            derivatives[i] = or_zeros(
                call, is_inexact(models[i].dtype()) ? derivatives[i] : Tensor(), models[i]);
        derivatives = numbers_like(call, std::move(derivatives), models);
        require_types(call,
                      is_reverse ? "the arguments and the rule's cotangents"
                                 : "the results and the rule's tangents",
                      types_of(models), derivatives);
        return derivatives;
    };
}

bool has_rule(const detail::CustomRules& rules, RuleKind kind) {
    if (kind == RuleKind::vmap) return rules.vmap != nullptr;
    return (kind == RuleKind::jvp ? rules.jvp : rules.vjp) != nullptr;
}

void set_rule(detail::CustomRules& rules, RuleKind kind, FlatFunction rule) {
    if (kind == RuleKind::vmap) {
        rules.vmap = std::move(rule);
        return;
    }
    (kind == RuleKind::jvp ? rules.jvp : rules.vjp) =
        [rule = std::move(rule)](const Tensors& x, const Tensors& y, const Tensors& directions) {
            return rule(joined(x, y, directions));
        };
}

// No user's name is like this one.
Dim batch_symbol(int number) {
    return sizes::symbol(fmt::format("#{}", number), {1, max_elements}, 2);
}

RuleSignature RuleSignature::of(const graph::Custom& custom, RuleKind kind, Dim batch) {
    Types arguments;
    for (int i = 0; i < custom.arguments; ++i) arguments.push_back(custom.body->program.type(i));
    return {kind, std::move(arguments), output_types(*custom.body), std::move(batch)};
}

Types RuleSignature::parameters() const {
    if (kind == RuleKind::vmap) return with_batch(arguments, batch);
    return joined(arguments, results, kind == RuleKind::jvp ? arguments : results);
}

Types RuleSignature::outputs() const {
    if (kind == RuleKind::vmap) return with_batch(results, batch);
    return kind == RuleKind::jvp ? results : arguments;
}

Closure trace_rule(const Call& call, const RuleSignature& signature, const FlatFunction& rule) {
    const OutsideTraces outside;
    Tensors examples;
    for (const graph::TensorType& type : signature.parameters())
        examples.push_back(call.empty(type, default_device()));
    Closure closure = trace_functions(call, examples, {rule}, Tracing::for_export);
    evaluate_inputs(closure.captured);
    return closure;
}

Closure trace_rule(const Call& call, const RuleSignature& signature,
                   const detail::CustomRules& rules) {
    if (signature.kind == RuleKind::vmap) {
        return trace_rule(call, signature, [&](const Tensors& batches) {
            Tensors results = as_callers(rules.vmap)(batches);
            require_types(call, "a batch of results and the rule's", signature.outputs(), results);
            return results;
        });
    }
    const bool is_reverse = signature.kind == RuleKind::vjp;
    return trace_rule(call, signature, [&](const Tensors& parameters) {
        Pieces pieces(parameters);
        const Tensors arguments = pieces.next(signature.arguments.size());
        const Tensors results = pieces.next(signature.results.size());
        return as_linear(call, is_reverse ? rules.vjp : rules.jvp, is_reverse, arguments,
                         results)(pieces.rest());
    });
}

}  // namespace fusile::transforms
