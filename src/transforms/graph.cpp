#include "transforms/graph.hpp"

#include <set>

#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "transforms/placement.hpp"
#include "transforms/replayer.hpp"

namespace fusile {
namespace {

using detail::GraphParts;
using detail::Tensors;

void name_each(const Call& call, std::vector<Spec>& specs, const char* kind) {
    std::set<std::string> names;
    for (int number = 1; Spec & spec : specs) {
        if (spec.name.empty()) spec.name = fmt::format("{}_{}", kind, number);
        if (!names.insert(spec.name).second)
            fail<ValueError>("{}: two {}s are named '{:.60}'", call.op(), kind, spec.name);
        ++number;
    }
}

Device common_device(const Call& call, const Tensors& inputs) {
    for (const Tensor& x : inputs) call.require_same_device(inputs[0], x);
    return inputs.empty() ? default_device() : inputs[0].device();
}

}  // namespace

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
    const Call call("export", site);
    const OutsideTraces outside;
    name_each(call, inputs, "input");
    transforms::InputSizes input_sizes(call, inputs);

    Tensors examples;
    for (const Spec& spec : inputs) {
        itemsize(spec.dtype);  // throws for what is no dtype
        examples.push_back(call.empty({spec.dtype, spec.shape}, default_device()));
    }
    transforms::Closure closure = transforms::trace_functions(
        call, examples, {transforms::as_callers(f)}, transforms::Tracing::for_export);
    transforms::evaluate_inputs(closure.captured);
    map_sizes(closure.body().program, [&](const Dim& size) {
        input_sizes.require_known(call, size);
        return size;
    });

    std::vector<Spec> outputs;
    for (const auto& [dtype, shape] : transforms::output_types(closure.body()))
        outputs.push_back(
            {shape, dtype,
             outputs.size() < output_names.size() ? output_names[outputs.size()] : ""});
    name_each(call, outputs, "output");
    return GraphParts::join(std::make_shared<GraphParts>(
        GraphParts{std::move(inputs), std::move(outputs), std::move(input_sizes), closure.graphs[0],
                   std::move(closure.captured)}));
}

Tensors Graph::operator()(const Tensors& inputs, CallSite site) const {
    const Call call("graph", site);
    const Dims sizes = parts_->input_sizes.read(call, inputs);
    const Device device = common_device(call, inputs);
    if (TensorTrace::innermost() == nullptr)
        return parts_->runner->run(call, *parts_, inputs, sizes.values(), device);

    // Inside another trace it is part of that one's graph.
    sizes::Substitution substitution(dims(), sizes);
    const auto parts = is_exporting() ? parts_ : parts_->runner->folded_on(*parts_, device);
    return parts->replay(substitution, transforms::joined(inputs, parts->weights), device);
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
