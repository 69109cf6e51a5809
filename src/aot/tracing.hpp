#pragma once

#include "aot/exporting.hpp"
#include "aot/targets.hpp"
#include "base/sizes/substitution.hpp"
#include "graph/ir/program.hpp"

namespace fusile::aot {

/// A graph in the form that a target's planner takes, without the ports that are empty.
struct TracedGraph {
    /// Its inputs are the states, the arguments and the constants. Its outputs are the states' next
    /// values, and then the results.
    graph::Program program;
    std::vector<int> input_ports;
    std::vector<int> result_ports;
    std::vector<Tensor> constants;
    int states = 0;
};

/// With `sizes` in the place of its symbols. It needs an Assumptions.
TracedGraph trace_graph(const ExportedGraph& exported, sizes::Substitution& sizes,
                        const Toolchain& tools);

}  // namespace fusile::aot
