// The copies that make a program safe to plan.
#pragma once

#include "graph/ir/program.hpp"

namespace fusile::graph {

/// Lets each update overwrite its base only if all that reads the base can be done first, and else
/// copies the base. Where that is cheaper, it copies just the parts that are read, as the row of
/// `x[i] += 1`. `is_writable` marks, by value, the inputs that may be overwritten. Inputs,
/// constants and index checks keep their order.
Program with_own_bases(Program program, const std::vector<bool>& is_writable);

/// Gives each output a buffer of its own, or else that of the input which it is carried to.
Program with_own_outputs(Program program, int carried);

}  // namespace fusile::graph
