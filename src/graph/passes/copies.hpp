// The copies that make a program safe to plan.
#pragma once

#include "graph/ir/program.hpp"

namespace fusile::graph {

/// Lets each update overwrite its base only if all that reads the base can be done first, and else
/// copies the base. Where that is cheaper, it copies just the parts that are read, as the row of
/// `x[i] += 1`. Of the inputs, only those that are marked as writable are overwritten.
Program with_own_bases(Program program);

/// Gives each output a buffer of its own, or else that of the input which it is carried to.
Program with_own_outputs(Program program, int carried);

}  // namespace fusile::graph
