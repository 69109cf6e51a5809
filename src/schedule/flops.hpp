#pragma once

#include <span>

#include "base/sizes/estimate.hpp"
#include "graph/ir/program.hpp"

namespace fusile::schedule {

/// The floating-point operations of these ops, which are in order, for a profile. An element counts
/// once, however often its schedule computes it. The bodies of loops and branches are left out.
Estimate flops_of(const graph::Program& program, std::span<const int> operations);

}  // namespace fusile::schedule
