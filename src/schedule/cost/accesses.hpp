// What a schedule's accesses cost beyond their bytes, because the lanes are not neighbours.
#pragma once

#include "schedule/loops.hpp"

namespace fusile::schedule {

/// The time that one unit would spend on the nest's strided and gathered accesses. It needs only
/// the schedule's splits and the loop of its lanes, so a policy can compare those before it goes
/// on.
Estimate scattered_time(const Nest& nest, const Schedule& schedule, const Target& target);

}  // namespace fusile::schedule
