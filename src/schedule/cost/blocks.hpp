// The cost of a kernel that keeps blocks in registers. How often it computes a term follows from
// its tiles, and not from the loops that the term is in.
#pragma once

#include "schedule/cost/model.hpp"

namespace fusile::schedule {

/// It leaves out the second kernel of a factored schedule.
Demand demand_of_blocks(const Nest& nest, const Schedule& schedule, const Target& target);

}  // namespace fusile::schedule
