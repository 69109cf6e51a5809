// A collective only starts its transfer. The steps after it go on until one needs its memory.
#pragma once

#include <map>

#include "plan/plan.hpp"

namespace fusile::runtime {

/// For each collective, the last step that runs before its transfer is complete, which may be the
/// collective itself. Both go by their numbers. Transfers end in the order in which they start, and
/// none lasts into or out of a region.
std::map<int, int> transfer_ends(const Plan& plan);

}  // namespace fusile::runtime
