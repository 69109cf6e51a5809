// Whether a loop runs inside one kernel, and how.
#pragma once

#include "loops/sequential.hpp"
#include "schedule/loops.hpp"

namespace fusile::schedule {

struct ScheduledLoop {
    SequentialNest nest;
    SequentialSchedule schedule;
};

/// Divides a nest of one row into as many rows as it can, and schedules those. Fails if they do not
/// fit on chip, or if launching each pass would be faster.
std::optional<ScheduledLoop> schedule_loop(const SequentialNest& whole, const Target& target);

}  // namespace fusile::schedule
