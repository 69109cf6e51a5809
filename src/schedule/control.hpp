#pragma once

#include <functional>

#include <fusile/options.hpp>

#include "loops/lower/tiles.hpp"
#include "schedule/plan_writer.hpp"
#include "schedule/policy/sequential.hpp"

namespace fusile::schedule {

/// Where a program's scalars and index checks start among those of the plan that it is part of.
struct FirstNumbers {
    int scalar = 0;
    int check = 0;
};

struct BodyPlanner {
    std::function<Draft(const graph::Program&, FirstNumbers)> plan;
    /// For a body that is planned in some other way.
    std::function<loops::Numbering(const graph::Program&, FirstNumbers)> number;
    LoopRescheduler reschedule = {};
};

/// Adds a loop's or a branch's step, with its regions.
void plan_control(const graph::Program& program, const graph::Operation& operation,
                  FirstNumbers first, const BodyPlanner& planner, const Target& target,
                  const Options& options, PlanWriter& writer);

}  // namespace fusile::schedule
