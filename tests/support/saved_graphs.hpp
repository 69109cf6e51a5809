#pragma once

#include <filesystem>
#include <vector>

#include <fusile/graph.hpp>

namespace fusile::testing {

/// The graph, saved and loaded. The file is gone afterwards.
Graph reloaded(const Graph& graph);

/// The files of tests/data/graphs, in order of their names.
std::vector<std::filesystem::path> kept_graph_files();

}  // namespace fusile::testing
