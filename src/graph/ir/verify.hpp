#pragma once

#include "graph/ir/program.hpp"

namespace fusile::graph {

/// Throws ShapeError, naming the op and its line, unless each op comes after its operands and has
/// the types that `infer` gives it, in its bodies too. Symbolic sizes are treated as there. A
/// view that lies outside its source is an IndexError.
void verify(const Program& program);

/// For what passes have made, where a fault is an InternalError. It adds no guard.
void verify_in_sanitized_builds(const Program& program);

}  // namespace fusile::graph
