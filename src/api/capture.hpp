#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "api/handle.hpp"
#include "api/stored.hpp"
#include "api/storing.hpp"
#include "base/os/fork.hpp"
#include "graph/ir/program.hpp"

namespace fusile {

/// The pending graph behind some nodes as a Program, with everything that running it needs.
struct Capture {
    struct Result {
        NodePtr node;
        IndexChecks checks;
    };

    /// A donated input, which the program may overwrite.
    struct Donor {
        NodePtr node;
        int input = 0;
    };

    graph::Program program;
    std::vector<runtime::BufferPtr> inputs;
    std::vector<std::uint64_t> scalars;
    /// The nodes that the program's outputs belong to, in order.
    std::vector<Result> results;
    std::shared_ptr<StatusWords> status;  // null if the program checks no index
    std::vector<Donor> donors;
    /// An input that another evaluation is overwriting, if any. The capture is then of no use.
    NodePtr claimed;

    // These are copied from Choices.
    bool keeps_any = false;
    std::vector<NodePtr> states;
    std::vector<const graph::Node*> shared_bases;
};

/// Whether only its node and the capture refer to a captured input.
inline bool is_unshared(const runtime::BufferPtr& input) { return runtime::is_reusable(input, 2); }

/// Keeps traversals of the graph apart from the storing of results.
os::Mutex& graph_mutex();

/// The nodes must be on one device, and the caller must hold `graph_mutex`.
Capture capture(std::span<const NodePtr> roots, Keep keep);

}  // namespace fusile
