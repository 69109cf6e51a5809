// The scheduler's whole job is to make nests and their schedules, so it uses their names bare.
#pragma once

#include "loops/schedule.hpp"

namespace fusile::schedule {

using namespace loops;

}  // namespace fusile::schedule
