// The copies that make a traced program safe to plan. Evaluation adds its own as it walks the
// graph.
#pragma once

#include "graph/program.hpp"

namespace fusile::graph {

/// Copies the base of each update unless it is the update's alone. The inputs come first, and those
/// that are marked may be overwritten.
Program with_own_bases(const Program& program, const std::vector<bool>& is_writable);

/// Gives each output a buffer of its own, or else that of the input which it is carried to.
Program with_own_outputs(Program program, int carried);

}  // namespace fusile::graph
