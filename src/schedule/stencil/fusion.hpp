// Fusion across stencils: several nests, or several steps of a loop, become one kernel.
#pragma once

#include "loops/stencil/schedule.hpp"
#include "schedule/fusion/fusion.hpp"

namespace fusile::stencil {

struct ScheduledPipeline {
    Pipeline pipeline;
    Schedule schedule;
    Estimate work;  // of one launch
};

/// Replaces runs of groups by pipelines where that costs less. A long run is cut into several.
std::vector<schedule::FusedGroup> fuse_pipelines(std::vector<schedule::FusedGroup> groups,
                                                 const graph::Program& program,
                                                 const Target& target);

/// The body of a loop as one pipeline, if taking several steps in each launch costs less.
std::optional<schedule::FusedGroup> fuse_time_steps(const graph::Control& loop,
                                                    const Target& target);

}  // namespace fusile::stencil
