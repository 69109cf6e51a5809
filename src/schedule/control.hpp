#pragma once

#include <functional>

#include <fusile/options.hpp>

#include "schedule/plan_writer.hpp"

namespace fusile::schedule {

/// Where a program's scalars and index checks start among those of the plan that it is part of.
struct FirstNumbers {
    int scalar = 0;
    int check = 0;
};

using BodyPlanner = std::function<Draft(const graph::Program&, FirstNumbers)>;

/// Adds a loop's or a branch's step, with its regions.
void plan_control(const graph::Program& program, const graph::Operation& operation,
                  FirstNumbers first, const BodyPlanner& plan_body, const Target& target,
                  const Options& options, PlanWriter& writer);

}  // namespace fusile::schedule
