// Whether a loop runs inside one kernel, and how.
#pragma once

#include <functional>

#include "loops/sequential.hpp"
#include "schedule/loops.hpp"

namespace fusile::schedule {

/// Given the rows of a loop, returns a legal way to run them in place of the usual one.
using LoopRescheduler =
    std::function<ScheduledLoop(const SequentialNest& rows, ScheduledLoop usual, const Target&)>;

/// Divides a nest of one row into as many rows as it can, and schedules those. Fails if they do not
/// fit on chip, or if launching each pass would be faster.
std::optional<ScheduledLoop> schedule_loop(const SequentialNest& whole, const Target& target,
                                           const LoopRescheduler& reschedule);

}  // namespace fusile::schedule
