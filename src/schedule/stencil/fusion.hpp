// Fusion across stencils: several nests, or several steps of a loop, become one kernel.
#pragma once

#include "loops/stencil/schedule.hpp"
#include "schedule/fusion/fusion.hpp"

namespace fusile::stencil {

struct ScheduledPipeline {
    Pipeline pipeline;
    Schedule schedule;
    Estimate work;  // of one launch

    // The rest is for a time loop.
    /// What one step computes, in terms of the loop's body.
    schedule::FusedGroup step = {};
    /// Where the first launch finds each of the loop's operands, which need not have been copied.
    std::vector<graph::ValueId> initial = {};
};

/// Replaces runs of groups by pipelines where that costs less. A long run is cut into several. A
/// loop gets its body as a pipeline if taking several steps in each launch costs less. With
/// `ignores_cost`, every pipeline that is legal is made.
std::vector<schedule::FusedGroup> fuse_pipelines(std::vector<schedule::FusedGroup> groups,
                                                 const graph::Program& program,
                                                 const Target& target, bool ignores_cost);

}  // namespace fusile::stencil
