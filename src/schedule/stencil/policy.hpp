// The default schedule of a pipeline, which is a pure function of the pipeline and the target.
#pragma once

#include <optional>

#include "loops/stencil/schedule.hpp"

namespace fusile::stencil {

struct Choice {
    Schedule schedule;
    /// The cost of one launch's groups, for each point of the grid.
    double cost_per_point = 0;
    /// That cost over what it would be if tiles had no halos and left nothing idle.
    double overhead = 1;
};

/// `steps` is the count of a time loop, or else 1. Gives nothing if no tile fits the device.
std::optional<Choice> choose_schedule(const Pipeline& pipeline, const Dim& steps,
                                      const Target& target);

/// Draws a legal schedule at random, for tests.
std::optional<Choice> draw_schedule(const Pipeline& pipeline, std::uint64_t seed,
                                    const Target& target);

}  // namespace fusile::stencil
