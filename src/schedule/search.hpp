// Search by timing, for the option `search_schedules`.
#pragma once

#include <fusile/device.hpp>

#include "schedule/loops.hpp"

namespace fusile::schedule {

/// Returns the fastest schedule that a walk from the usual one finds. The walk is kept in the disk
/// cache, so later runs get the same schedule, and time nothing.
Schedule search_schedule(const Nest& nest, Schedule usual, const Target& target, Device device);

}  // namespace fusile::schedule
