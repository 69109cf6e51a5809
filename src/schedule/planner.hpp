#pragma once

#include <vector>

#include <fusile/explain.hpp>
#include <fusile/options.hpp>

#include "core/target.hpp"
#include "graph/program.hpp"
#include "ir/kernel.hpp"
#include "runtime/plan.hpp"

namespace fusile::schedule {

/// A Plan whose kernels are still IR.
struct Draft {
    runtime::Plan plan;
    std::vector<ir::Kernel> kernels;    // one for each launch
    std::vector<KernelReport> reports;  // likewise, without their source
};

/// Fuses and schedules a program. A pure function of its arguments, which needs no device.
Draft draft_plan(const graph::Program& program, const Target& target, const Options& options);

}  // namespace fusile::schedule
