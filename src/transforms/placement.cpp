#include "transforms/placement.hpp"

#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "compile/device_context.hpp"
#include "graph/ir/verify.hpp"
#include "transforms/step.hpp"

namespace fusile::transforms {
namespace {

const std::string& symbol_name(const Dim& symbol) { return sizes::as_symbol(symbol)->name; }

// A rule may have captured a symbolic size. So it is called at the sizes that its function was
// traced at, and what it does is then given the sizes of the run.
detail::CustomRules rules_at(const sizes::Substitution& sizes, const graph::Custom& custom,
                             const Origin& origin) {
    int unused = 0;
    while (sizes.has(symbol_name(batch_symbol(unused)))) ++unused;
    detail::CustomRules placed;
    for (const RuleKind kind : all_rule_kinds) {
        if (!has_rule(*custom.rules, kind)) continue;
        set_rule(placed, kind,
                 [=, signature = RuleSignature::of(custom, kind, batch_symbol(unused)),
                  rules = custom.rules](const Tensors& parameters) {
                     const Call call(origin);
                     return replay_rule(call, signature, trace_rule(call, signature, *rules), sizes,
                                        parameters);
                 });
    }
    return placed;
}

graph::Subgraph placed_on(Device device, const sizes::Substitution& sizes, graph::Subgraph graph) {
    std::ranges::fill(graph.devices, device);
    for (graph::Operation& operation : graph.program.operations) {
        auto* custom = std::get_if<graph::Custom>(&operation.primitive);
        if (custom != nullptr && custom->rules)
            custom->rules =
                std::make_shared<detail::CustomRules>(rules_at(sizes, *custom, operation.origin));
        for (graph::SubgraphPtr* body : subgraphs_of(operation.primitive))
            *body = std::make_shared<graph::Subgraph>(placed_on(device, sizes, **body));
    }
    return graph;
}

}  // namespace

Tensors replay_on(Device device, sizes::Substitution& sizes, const graph::Subgraph& graph,
                  Tensors operands) {
    graph::Subgraph placed = placed_on(context_of(device).unleased_device(), sizes, graph);
    placed.program = map_sizes(std::move(placed.program), std::ref(sizes));
    verify(placed.program);
    return replay(placed, std::move(operands));
}

Tensors replay_rule(const Call& call, const RuleSignature& signature, const Closure& rule,
                    sizes::Substitution sizes, const Tensors& parameters) {
    if (signature.kind == RuleKind::vmap)
        sizes.set(symbol_name(signature.batch), parameters[0].dim(0));
    std::vector<Dim> symbols;
    map_sizes(rule.body().program, [&](const Dim& size) {
        if (size.is_symbolic()) sizes::collect_symbols(size, symbols);
        return size;
    });
    for (const Dim& symbol : symbols) {
        if (!sizes.has(symbol_name(symbol)))
            fail<ShapeError>("{} at {}: its rule uses a size named {} that no input has", call.op(),
                             to_string(call.origin().site), symbol);
    }

    const Device device = parameters[0].device();
    Tensors operands = parameters;
    for (const Tensor& weight : rule.captured) {
        const bool stays = is_exporting();
        const OutsideTraces outside;
        operands.push_back(stays ? weight : weight.to(device));
    }
    return replay_on(device, sizes, rule.body(), std::move(operands));
}

}  // namespace fusile::transforms
