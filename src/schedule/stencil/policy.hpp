// The default schedule of a pipeline, which is a pure function of the pipeline and the target.
#pragma once

#include <optional>

#include "schedule/stencil/cost.hpp"

namespace fusile::stencil {

struct Choice {
    Schedule schedule;
    PointCost cost;
    /// Its time over what that would be if tiles had no halos and left nothing idle.
    double overhead = 1;
};

/// `steps` is the count of a time loop, or else 1. Gives nothing if no tile fits the device.
std::optional<Choice> choose_schedule(const Pipeline& pipeline, const Dim& steps,
                                      const Target& target);

}  // namespace fusile::stencil
