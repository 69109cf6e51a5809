#pragma once

#include <vector>

#include "loops/schedule.hpp"

namespace fusile::loops {

/// The schedules that are one small change from a blocked one. Some may be illegal.
std::vector<Schedule> changes_of_blocks(const Schedule& schedule);

}  // namespace fusile::loops
