#include "aot/tracing.hpp"

#include <algorithm>
#include <numeric>

#include "api/tracing.hpp"
#include "base/types/error.hpp"

#include "transforms/closure.hpp"

namespace fusile::aot {
namespace {

using transforms::Tensors;

void require_same_type(const Port& state, const Tensor& next) {
    if (next.has_value() && next.dtype() == state.dtype && next.shape() == state.shape) return;
    fail<TypeError>("the state '{}' is {} of shape {}, and ends {}", state.name, state.dtype,
                    format_shape(state.shape),
                    next.has_value()
                        ? fmt::format("as {} of shape {}", next.dtype(), format_shape(next.shape()))
                        : "without a value");
}

void add_result_ports(std::vector<Port>& ports, const Tensors& results) {
    for (int number = 1; const Tensor& x : results) {
        if (x.size() == 0) fail<ShapeError>("result {} is empty", number);
        ports.push_back({results.size() == 1 ? "result" : fmt::format("result_{}", number),
                         Role::result, x.dtype(), x.shape()});
        ++number;
    }
}

}  // namespace

TracedGraph trace_graph(const Definition& definition, const Target& target) {
    const Call call("graph", definition.site);
    TracedGraph traced;
    for (const auto& [name, dtype, shape, is_state] : definition.parameters) {
        if (checked_size(call.op(), shape) == 0) fail<ShapeError>("'{}' is empty", name);
        traced.ports.push_back({name, is_state ? Role::state : Role::argument, dtype, shape});
        traced.states += is_state ? 1 : 0;
    }
    traced.input_ports.resize(traced.ports.size());
    std::iota(traced.input_ports.begin(), traced.input_ports.end(), 0);
    std::ranges::stable_partition(traced.input_ports,
                                  [&](int port) { return traced.ports[port].role == Role::state; });
    Tensors examples;
    for (const int port : traced.input_ports)
        examples.push_back(
            call.empty({traced.ports[port].dtype, traced.ports[port].shape}, default_device()));

    const auto outputs_of = [&](const Tensors& inputs) {
        Tensors arguments(inputs.size());
        for (std::size_t i = 0; i < inputs.size(); ++i)
            arguments[traced.input_ports[i]] = inputs[i];
        Tensors results;
        {
            const CallersCode own_lines;
            const ForeignTarget foreign(target);
            results = definition.function(arguments).tensors;
        }
        const Call ending("graph", definition.site);
        Tensors outputs;
        for (const int port : std::span(traced.input_ports).first(traced.states)) {
            require_same_type(traced.ports[port], arguments[port]);
            outputs.push_back(arguments[port]);
        }
        add_result_ports(traced.ports, results);
        return transforms::joined(outputs, results);
    };
    transforms::Closure closure =
        transforms::trace_functions(call, examples, {outputs_of}, transforms::Tracing::for_a_plan);
    const graph::Program& program = closure.body().program;
    if (program.outputs.empty()) throw ValueError("it has no result and no state");

    traced.program = program;
    for (int state = 0; state < traced.states; ++state)
        traced.program.operations[state].primitive = graph::Input{.is_writable = true};
    traced.constants = std::move(closure.captured);
    return traced;
}

}  // namespace fusile::aot
