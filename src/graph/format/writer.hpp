#pragma once

#include <string>

#include <fusile/graph.hpp>

namespace fusile::graph_format {

struct Document {
    std::string text;  // JSON
    NamedTensors weights;
};

/// Throws ValueError, naming the op and its line, for what a file cannot hold.
Document write_graph(const Graph& graph);

}  // namespace fusile::graph_format
