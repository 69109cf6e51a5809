#pragma once

#include "aot/model.hpp"
#include "graph/ir/program.hpp"

namespace fusile::aot {

struct TracedGraph {
    std::vector<Port> ports;
    /// Its inputs are the states, the arguments and the constants. Its outputs are the states' next
    /// values and the results, each in a buffer that no argument and no other output has.
    graph::Program program;
    std::vector<int> input_ports;
    std::vector<Tensor> constants;
    int states = 0;
};

TracedGraph trace_graph(const Definition& definition, const Target& target);

}  // namespace fusile::aot
