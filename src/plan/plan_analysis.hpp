// What can be told of a Plan without running it.
#pragma once

#include <vector>

#include "plan/plan.hpp"

namespace fusile::runtime {

/// With every pass of each loop. Infinite if the host has to see the data, or other ranks.
double count_commands(const Plan& plan);

/// The steps that a run takes beyond those that the plan lists. Infinite if a loop has a condition.
double count_repeated_steps(const Plan& plan);

/// Roughly, in additions. Likewise.
double estimate_work(const Plan& plan);

struct OverwrittenInputs {
    std::vector<int> slots;  // in order
    int first_step = 0;      // before which none is written
};

OverwrittenInputs overwritten_inputs(const Plan& plan);

}  // namespace fusile::runtime
