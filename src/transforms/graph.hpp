// What a Graph is inside the library.
#pragma once

#include <fusile/graph.hpp>

#include "transforms/closure.hpp"
#include "transforms/graph_runner.hpp"
#include "transforms/input_sizes.hpp"

namespace fusile {

struct detail::GraphParts {
    /// Runs an imported model op by op, on any sizes, and may read values on the way.
    using Interpreter = std::function<Tensors(const Tensors& inputs, Device device)>;

    /// Throws ValueError for a graph that has only an interpreter.
    static const GraphParts& of(const Graph& graph);
    static Graph join(std::shared_ptr<const GraphParts> parts);
    /// The interpreter takes the sizes that the trace does not fit.
    static Graph with_interpreter(const Graph& traced, Interpreter interpreter);
    /// For a model that could not be traced, for this reason.
    static Graph interpreted(std::vector<Spec> inputs, std::vector<Spec> outputs, Tensors weights,
                             Interpreter interpreter, std::string reason);

    /// Adds its ops to the lazy graph, with `sizes` in the place of its symbols. The operands are
    /// the inputs and then the weights, all on `device`.
    Tensors replay(sizes::Substitution& sizes, Tensors operands, Device device) const;

    std::vector<Spec> inputs;
    std::vector<Spec> outputs;
    transforms::InputSizes input_sizes;
    /// General ops on the inputs and then the weights. Its devices mean nothing.
    graph::SubgraphPtr body;
    Tensors weights;
    Interpreter interpreter = {};
    std::string why_untraced = {};  // if there is no body
    std::unique_ptr<transforms::GraphRunner> runner = std::make_unique<transforms::GraphRunner>();
};

}  // namespace fusile
