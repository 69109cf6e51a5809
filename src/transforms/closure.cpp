#include "transforms/closure.hpp"

#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "compile/device_context.hpp"
#include "transforms/flatten.hpp"

namespace fusile::transforms {
namespace {

TensorTrace::Purpose purpose_of(Tracing tracing) {
    switch (tracing) {
    case Tracing::with_values: return TensorTrace::Purpose::differentiating;
    case Tracing::for_a_plan: return TensorTrace::Purpose::planning;
    case Tracing::for_export: return TensorTrace::Purpose::exporting;
    case Tracing::by_types: break;
    }
    return TensorTrace::Purpose::transforming;
}

}  // namespace

Closure trace_functions(const Call& call, const Tensors& examples,
                        const std::vector<FlatFunction>& functions, Tracing tracing,
                        const Reconcile& reconcile) {
    TensorTrace trace(purpose_of(tracing), std::ranges::any_of(examples, [](const Tensor& x) {
                          return real_like(x.dtype()) == float64;
                      }));
    Tensors parameters;
    for (const Tensor& x : examples) {
        parameters.push_back(tracing == Tracing::with_values
                                 ? call.add(graph::Parameter{}, {&x, 1}, {type_of(x)})
                                 : call.leaf(graph::Parameter{}, type_of(x), x.device()));
    }
    std::vector<Tensors> outputs;
    std::vector<Tensors> effects;
    for (const FlatFunction& f : functions) {
        outputs.push_back(f(parameters));
        effects.emplace_back();
        for (NodePtr& node : trace.take_effects())
            effects.back().push_back(tensor_of(std::move(node)));
    }
    if (reconcile) reconcile(outputs);
    return flatten(call, trace.id(), parameters, outputs, effects);
}

Tensors one_of_each(const Call& call, const Tensors& stacks) {
    Tensors examples;
    for (const Tensor& x : stacks)
        examples.push_back(call.empty({x.dtype(), tail(x.dims(), 1)}, x.device()));
    return examples;
}

FlatFunction as_callers(FlatFunction f) {
    return [f = std::move(f)](const Tensors& arguments) {
        const CallersCode scope;
        return f(arguments);
    };
}

Types output_types(const graph::Subgraph& graph) {
    Types types;
    for (const graph::ValueId output : graph.program.outputs)
        types.push_back(graph.program.type(output));
    return types;
}

Device device_of(const graph::Subgraph& graph, graph::ValueId value) {
    return context_of(graph.devices[graph.program.values[value].operation]).device();
}

void require_on(const Call& call, const graph::Subgraph& graph, Device device) {
    const auto require = [&](graph::ValueId value) {
        if (device_of(graph, value) == device || is_exporting()) return;
        fail<DeviceError>(
            "{}: its function runs on {}, and {} is on {}; keep each function to one device",
            call.op(), device.name(), describe(graph.program, value),
            device_of(graph, value).name());
    };
    for (const graph::Operation& operation : graph.program.operations) {
        if (!graph::is<graph::Input>(operation.primitive)) require(operation.first_result);
        for (const graph::ValueId operand : operation.operands) require(operand);
    }
    for (const graph::ValueId output : graph.program.outputs) require(output);
}

}  // namespace fusile::transforms

bool fusile::detail::is_traced(const Tensor& x) { return node_of(x)->is_traced(); }
