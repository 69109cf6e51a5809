#include "transforms/graph.hpp"

#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "transforms/graph_builder.hpp"
#include "transforms/placement.hpp"
#include "transforms/replayer.hpp"

namespace fusile {
namespace {

using detail::GraphParts;
using detail::Tensors;

Device common_device(const Call& call, const Tensors& inputs) {
    for (const Tensor& x : inputs) call.require_same_device(inputs[0], x);
    return inputs.empty() ? default_device() : inputs[0].device();
}

Tensors run_body(const Call& call, const std::shared_ptr<const GraphParts>& graph,
                 const Tensors& inputs) {
    const Dims sizes = graph->input_sizes.read(call, inputs);
    const Device device = common_device(call, inputs);
    if (TensorTrace::innermost() == nullptr)
        return graph->runner->run(call, *graph, inputs, sizes.values(), device);

    // Inside another trace it is part of that one's graph.
    sizes::Substitution substitution(graph->input_sizes.symbols(), sizes);
    const auto parts = is_exporting() ? graph : graph->runner->folded_on(*graph, device);
    return parts->replay(substitution, transforms::joined(inputs, parts->weights), device);
}

}  // namespace

const GraphParts& GraphParts::of(const Graph& graph) {
    if (!graph.parts_->body)
        fail<ValueError>(
            "the model is interpreted, so it has no fixed ops to save, show or compile. {}",
            graph.parts_->why_untraced);
    return *graph.parts_;
}

Graph GraphParts::with_interpreter(const Graph& traced, Interpreter interpreter) {
    const GraphParts& x = of(traced);
    return join(std::make_shared<GraphParts>(
        GraphParts{x.inputs, x.outputs, x.input_sizes, x.body, x.weights, std::move(interpreter)}));
}

Graph GraphParts::interpreted(std::vector<Spec> inputs, std::vector<Spec> outputs, Tensors weights,
                              Interpreter interpreter, std::string reason) {
    transforms::InputSizes sizes(Call("import", CallSite()), inputs);
    return join(std::make_shared<GraphParts>(
        GraphParts{std::move(inputs), std::move(outputs), std::move(sizes), nullptr,
                   std::move(weights), std::move(interpreter), std::move(reason)}));
}

Graph GraphParts::join(std::shared_ptr<const GraphParts> parts) {
    Graph graph;
    graph.parts_ = std::move(parts);
    return graph;
}

Tensors GraphParts::replay(sizes::Substitution& sizes, Tensors operands, Device device) const {
    return transforms::replay_on(device, sizes, *body, std::move(operands));
}

Graph detail::export_flat(const FlatFunction& f, std::vector<Spec> inputs, CallSite site,
                          const std::vector<std::string>& output_names) {
    transforms::GraphBuilder builder(std::move(inputs), site);
    Tensors outputs;
    builder.record([&] { outputs = f(builder.parameters()); });
    return builder.finish(outputs, output_names);
}

Tensors Graph::operator()(const Tensors& inputs, CallSite site) const {
    const Call call("graph", site);
    if (!parts_->interpreter) return run_body(call, parts_, inputs);
    if (parts_->body) {
        // What is wrong with sizes that the interpreter cannot take either, it says itself.
        try {
            return run_body(call, parts_, inputs);
        } catch (const ShapeError&) {
        } catch (const IndexError&) {
        }
    }
    return parts_->interpreter(inputs, common_device(call, inputs));
}

Explanation explain(const Graph& graph, const Tensors& inputs, CallSite site) {
    const Call call("explain", site);
    transforms::require_outside_traces(call);
    const GraphParts& parts = GraphParts::of(graph);
    const Dims sizes = parts.input_sizes.read(call, inputs);
    return parts.runner->explain(call, parts, inputs, sizes.values(), common_device(call, inputs));
}

const std::vector<Spec>& Graph::inputs() const { return parts_->inputs; }
const std::vector<Spec>& Graph::outputs() const { return parts_->outputs; }
const std::vector<Dim>& Graph::dims() const { return parts_->input_sizes.symbols(); }
const Tensors& Graph::weights() const { return parts_->weights; }
const Metadata& Graph::metadata() const { return metadata_; }

Graph Graph::with_metadata(Metadata metadata) const {
    Graph graph = *this;
    graph.metadata_ = std::move(metadata);
    return graph;
}

}  // namespace fusile
