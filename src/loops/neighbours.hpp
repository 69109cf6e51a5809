#pragma once

#include <vector>

#include "loops/schedule.hpp"

namespace fusile::loops {

/// The legal schedules that are one small change from this one, in a fixed order. A search walks
/// from neighbour to neighbour.
std::vector<Schedule> neighbours(const Nest& nest, const Schedule& schedule, const Target& target);

}  // namespace fusile::loops
