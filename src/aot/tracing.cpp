#include "aot/tracing.hpp"

#include <algorithm>

#include "api/tracing.hpp"
#include "transforms/graph.hpp"

namespace fusile::aot {

using transforms::Tensors;

TracedGraph trace_graph(const ExportedGraph& exported, sizes::Substitution& sizes,
                        const Toolchain& tools) {
    const Target& target = tools.target;
    const Call call("graph", {});
    const Device host = default_device();
    const auto& given = detail::GraphParts::of(exported.graph);
    const auto folded = given.runner->folded_on(given, host);
    const auto packed =
        tools.packs_weights ? folded->runner->packed_for(*folded, host, target) : folded;
    const detail::GraphParts& graph = *packed;
    const std::vector<Port>& ports = exported.signature.ports;
    const auto is_state = [&](int port) { return ports[port].role == Role::state; };

    TracedGraph traced;
    Tensors arguments;
    for (int port = 0; port < std::ssize(graph.inputs); ++port) {
        const graph::TensorType type{ports[port].dtype, sizes(ports[port].shape)};
        arguments.push_back(call.empty(type, host));
        if (!type.is_empty()) traced.input_ports.push_back(port);
    }
    std::ranges::stable_partition(traced.input_ports, is_state);
    traced.states = static_cast<int>(std::ranges::count_if(traced.input_ports, is_state));
    Tensors examples;
    for (const int port : traced.input_ports) examples.push_back(arguments[port]);

    const auto outputs_of = [&](const Tensors& inputs) {
        for (std::size_t i = 0; i < inputs.size(); ++i)
            arguments[traced.input_ports[i]] = inputs[i];
        const Tensors all = graph.replay(sizes, transforms::joined(arguments, graph.weights), host);
        Tensors outputs;
        auto next = all.begin();
        for (int port = 0; port < std::ssize(ports); ++port) {
            if (ports[port].role == Role::argument) continue;
            const Tensor& output = *next++;
            if (transforms::type_of(output).is_empty()) continue;
            outputs.push_back(output);
            if (!is_state(port)) traced.result_ports.push_back(port);
        }
        return outputs;
    };
    const ForeignTarget foreign(target);
    transforms::Closure closure =
        transforms::trace_functions(call, examples, {outputs_of}, transforms::Tracing::for_a_plan);
    traced.program = closure.body().program;
    for (int state = 0; state < traced.states; ++state)
        traced.program.operations[state].primitive = graph::Input{.is_writable = true};
    traced.constants = std::move(closure.captured);
    return traced;
}

}  // namespace fusile::aot
