#pragma once

#include "aot/model.hpp"
#include "base/types/target.hpp"

namespace fusile::aot {

struct ExportedGraph {
    /// Its inputs are the parameters. Its outputs are the states' next values, and then the
    /// results.
    Graph graph;
    Signature signature;
    Options options;  // a body may set its own
    /// Whether it launches a user's kernel, which was written for the target in hand.
    bool is_for_one_target = false;
};

ExportedGraph export_definition(const Definition& definition, const Target& target);

}  // namespace fusile::aot
