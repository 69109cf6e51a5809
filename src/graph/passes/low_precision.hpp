#pragma once

#include "graph/ir/program.hpp"

namespace fusile::graph {

/// Whether the value is computed from integers or 8-bit floats that hold its elements, packed or
/// not.
bool is_unpacked(const Program& program, ValueId value);

}  // namespace fusile::graph
