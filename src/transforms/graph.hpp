// What a Graph is inside the library.
#pragma once

#include <fusile/graph.hpp>

#include "transforms/closure.hpp"
#include "transforms/graph_runner.hpp"
#include "transforms/input_sizes.hpp"

namespace fusile {

struct detail::GraphParts {
    static const GraphParts& of(const Graph& graph) { return *graph.parts_; }
    static Graph join(std::shared_ptr<const GraphParts> parts);

    /// Adds its ops to the lazy graph, with `sizes` in the place of its symbols. The operands are
    /// the inputs and then the weights, all on `device`.
    Tensors replay(sizes::Substitution& sizes, Tensors operands, Device device) const;

    std::vector<Spec> inputs;
    std::vector<Spec> outputs;
    transforms::InputSizes input_sizes;
    /// General ops on the inputs and then the weights. Its devices mean nothing.
    graph::SubgraphPtr body;
    Tensors weights;
    std::unique_ptr<transforms::GraphRunner> runner = std::make_unique<transforms::GraphRunner>();
};

}  // namespace fusile
