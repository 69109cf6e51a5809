#include "support/saved_graphs.hpp"

#include <algorithm>

#include "support/scratch_folder.hpp"

namespace fusile::testing {

Graph reloaded(const Graph& graph) {
    const ScratchFolder folder;
    graph.save(folder.path() / "graph.fusile");
    return load_graph(folder.path() / "graph.fusile");
}

std::vector<std::filesystem::path> kept_graph_files() {
    std::vector<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::directory_iterator(FUSILE_TEST_DATA "/graphs")) {
        if (entry.path().extension() == ".fusile") files.push_back(entry.path());
    }
    std::ranges::sort(files);
    return files;
}

}  // namespace fusile::testing
