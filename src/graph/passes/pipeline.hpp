// From a program as it was traced to one that the scheduler takes.
#pragma once

#include <span>

#include "base/types/target.hpp"
#include "graph/ir/program.hpp"

namespace fusile::graph {

/// What the passes have relied on of the scalars, whose values are no part of a signature.
class ScalarGuards {
public:
    bool hold(std::span<const std::uint64_t> /*scalars*/) const { return true; }
};

/// Runs the passes in order, in the bodies of loops and branches too. The result takes the same
/// inputs and scalars, and has the same index checks.
Program run_passes(Program program, const Target& target, const Options& options,
                   ScalarGuards& guards);

}  // namespace fusile::graph
