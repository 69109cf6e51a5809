#pragma once

#include "schedule/control.hpp"

namespace fusile::schedule {

/// Plans a loop's body as one kernel that runs many passes, if its rows are independent and that
/// pays. It then changes `step` to repeat that kernel. The draft's slots are those of a body's.
std::optional<Draft> plan_sequential_loop(const graph::Operation& operation, FirstNumbers first,
                                          const BodyPlanner& planner, const Target& target,
                                          runtime::LoopStep& step);

}  // namespace fusile::schedule
