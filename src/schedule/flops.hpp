#pragma once

#include <span>

#include "base/sizes/estimate.hpp"
#include "graph/ir/program.hpp"

namespace fusile::schedule {

/// The floating-point operations of these ops, for a profile. Each op counts once and in full,
/// whatever its schedule skips or repeats. The bodies of loops and branches are left out.
Estimate flops_of(const graph::Program& program, std::span<const int> operations);

}  // namespace fusile::schedule
