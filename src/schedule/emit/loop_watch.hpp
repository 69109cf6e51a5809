// Lavapipe gives an invocation one budget of iterations for all its loops. Once that is spent, each
// loop ends after its first pass, and nothing says so. The schedules' own loops are counted
// beforehand, but a user's can only be watched.
#pragma once

#include <span>

#include "base/types/target.hpp"
#include "kernel/ir/kernel.hpp"
#include "plan/plan.hpp"

namespace fusile::schedule {

/// Ends the kernel with a short loop. If that is cut short, it leaves `graph::loops_cut_short` in
/// each of these status words.
void watch_loops(ir::Kernel& kernel, runtime::LaunchStep& launch, int status_slot,
                 std::span<const int> words, const Target& target);

}  // namespace fusile::schedule
