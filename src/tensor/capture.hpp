#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/fork.hpp"
#include "graph/program.hpp"
#include "tensor/handle.hpp"
#include "tensor/stored.hpp"

namespace fusile {

/// Which of the tensors that the caller still holds are stored along with those asked for.
enum class Keep : std::uint8_t {
    reductions,  // the rest cost little more to recompute than to read
    everything,  // but views and a broadcast's repeats; so that no long history is left pending
};

/// The pending graph behind some nodes, with all that running it needs.
struct Capture {
    struct Result {
        NodePtr node;
        IndexChecks checks;
    };

    graph::Program program;
    std::vector<runtime::BufferPtr> inputs;
    std::vector<std::uint64_t> scalars;
    /// The nodes that the program's outputs belong to, in order.
    std::vector<Result> results;
    std::shared_ptr<StatusWords> status;  // null if the program checks no index
    /// Whether the program overwrites an input, which nothing may then capture again.
    bool consumes_input = false;
};

/// Orders the walks of the graph with the storing of results.
os::Mutex& graph_mutex();

/// The nodes are on one device, and `graph_mutex` is held.
Capture capture(std::span<const NodePtr> roots, Keep keep);

}  // namespace fusile
