// How long one pass of a loop takes, in nanoseconds.
#pragma once

#include "loops/sequential.hpp"
#include "schedule/loops.hpp"

namespace fusile::schedule {

Estimate pass_time_in_kernel(const SequentialNest& loop, const SequentialSchedule& schedule,
                             const Target& target);

/// If the stages were fused and launched as any other kernels are. The nest is not unrolled.
Estimate pass_time_in_launches(const SequentialNest& loop, const Target& target);

}  // namespace fusile::schedule
