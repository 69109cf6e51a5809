#pragma once

#include "loops/lower/tiles.hpp"
#include "schedule/loops.hpp"
#include "schedule/plan_writer.hpp"

namespace fusile::schedule {

/// Adds the step for a launch of a user's kernel, which is this operation of the program.
void plan_launch(const graph::Program& program, int operation, const Numbering& numbering,
                 const Target& target, PlanWriter& writer);

}  // namespace fusile::schedule
