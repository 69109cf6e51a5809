#include "transforms/step.hpp"

#include <algorithm>

#include <fusile/interrupts.hpp>

#include "compile/device_context.hpp"

namespace fusile::transforms {
namespace {

template <class List>
List at_values(const List& list, const std::vector<graph::ValueId>& values) {
    List some;
    for (const graph::ValueId value : values) some.push_back(list[value]);
    return some;
}

template <class Passes>
Flags spread_marks(const graph::Subgraph& graph, Flags marks, const Passes& passes) {
    const graph::Program& program = graph.program;
    const std::size_t inputs = marks.size();
    for (const graph::Operation& operation : std::span(program.operations).subspan(inputs)) {
        const bool is_reached = any_set(at_values(marks, operation.operands));
        for (int result = 0; result < operation.result_count; ++result)
            marks.push_back(is_reached &&
                            passes(operation, program.type(operation.first_result + result)));
    }
    return marks;
}

}  // namespace

Step::Step(const graph::Subgraph& graph, int operation, const Tensors& values, const Flags& marks)
    : call(graph.program.operations[operation].origin),
      primitive(graph.program.operations[operation].primitive),
      types(graph.program.result_types(graph.program.operations[operation])),
      device(context_of(graph.devices[operation]).device()),
      operands(at_values(values, graph.program.operations[operation].operands)),
      is_marked(at_values(marks, graph.program.operations[operation].operands)) {
    InterruptScope::poll();
}

const Tensors& Step::results() {
    if (results_.empty()) results_ = on(operands);
    return results_;
}

Tensors Step::batched(const graph::Primitive& other, const Tensors& batches) const {
    Types wider = types;
    for (graph::TensorType& type : wider) type.shape.insert(type.shape.begin(), batch_size());
    return add_primitive(call, other, batches, wider, device);
}

const Dim& Step::batch_size() const {
    return operands[std::find(is_marked.begin(), is_marked.end(), true) - is_marked.begin()].dim(0);
}

Tensors outputs_among(const graph::Subgraph& graph, const Tensors& values) {
    return at_values(values, graph.program.outputs);
}

Flags outputs_among(const graph::Subgraph& graph, const Flags& marks) {
    return at_values(marks, graph.program.outputs);
}

Tensors replay(const graph::Subgraph& graph, Tensors inputs) {
    const Flags none(graph.program.values.size());
    Tensors& values = inputs;
    for (auto operation = static_cast<int>(inputs.size());
         operation < std::ssize(graph.program.operations); ++operation) {
        Step step(graph, operation, values, none);
        std::ranges::copy(step.results(), std::back_inserter(values));
    }
    return outputs_among(graph, values);
}

Flags varying_values(const graph::Subgraph& graph, Flags inputs) {
    return spread_marks(graph, std::move(inputs), [](const auto&, const auto&) { return true; });
}

Flags active_values(const graph::Subgraph& graph, Flags inputs) {
    return spread_marks(graph, std::move(inputs),
                        [](const graph::Operation& operation, const graph::TensorType& type) {
                            return is_inexact(type.dtype) &&
                                   !graph::is<graph::Detach>(operation.primitive);
                        });
}

Flags after_any_pass(const graph::Subgraph& body, std::size_t carried, Flags inputs,
                     Flags (*spread)(const graph::Subgraph&, Flags)) {
    for (Flags before; before != inputs;) {
        before = inputs;
        const Flags next = outputs_among(body, spread(body, inputs));
        for (std::size_t i = 0; i < carried; ++i) inputs[i] = inputs[i] || next[i];
    }
    return inputs;
}

}  // namespace fusile::transforms
