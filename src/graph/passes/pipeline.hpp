// From a program as it was traced to one that the scheduler takes.
#pragma once

#include "base/types/target.hpp"
#include "graph/ir/program.hpp"
#include "graph/passes/scalar_guards.hpp"

namespace fusile::graph {

/// Runs the passes in order, in the bodies of loops and branches too. The result takes the same
/// inputs and scalars, and has the same index checks. It is right for the scalars that pass the
/// guards.
Program run_passes(Program program, const Target& target, const Options& options,
                   ScalarGuards& guards);

}  // namespace fusile::graph
