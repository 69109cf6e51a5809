#pragma once

#include <vector>

#include "api/index_check.hpp"
#include "graph/ir/node.hpp"
#include "runtime/buffer.hpp"

namespace fusile::graph {

struct Stored {
    std::vector<runtime::BufferPtr> buffers;  // one for each result; null for an empty one
    /// The index checks behind the results that have failed, or whose outcome is not yet known.
    IndexChecks checks = {};
};

}  // namespace fusile::graph
