// Lavapipe gives a thread one budget of iterations for all its loops. Once that is spent, each loop
// silently ends after its first iteration. Generated loops are counted beforehand, but a user's
// loops can only be checked at run time.
#pragma once

#include <span>

#include "base/types/target.hpp"
#include "kernel/ir/kernel.hpp"
#include "plan/plan.hpp"

namespace fusile::schedule {

/// Appends a short test loop to the kernel. If the device ends that loop early, the kernel writes
/// `graph::loops_cut_short` to each of these status words.
void watch_loops(ir::Kernel& kernel, runtime::LaunchStep& launch, int status_slot,
                 std::span<const int> words, const Target& target);

}  // namespace fusile::schedule
