// The steps of a plan that run a pipeline.
#pragma once

#include "loops/lower/tiles.hpp"
#include "schedule/plan_writer.hpp"
#include "schedule/stencil/fusion.hpp"

namespace fusile::stencil {

/// A pipeline's launch, which has no slots yet.
struct PipelineLaunch {
    PipelineLaunch(const std::string& name, ScheduledPipeline given, const Target& target,
                   const loops::Numbering& numbering);

    /// Adds one launch.
    void plan(schedule::PlanWriter& writer) &&;
    /// Adds the launches that take all the steps of a loop, whose body is the pipeline. The
    /// report has the FLOPs of one step.
    void plan_loop(const graph::Program& program, const graph::Operation& loop,
                   schedule::PlanWriter& writer) const;

    ScheduledPipeline scheduled;
    ir::Kernel kernel;
    runtime::LaunchStep launch;
    schedule::StepReport report;
};

}  // namespace fusile::stencil
