#pragma once

#include "plan/plan.hpp"

namespace fusile::schedule {

/// Takes a plan in which each tensor has a slot of its own, and lets tensors that are not needed at
/// the same time share one. Inputs keep their slots, and only those that are given up are used
/// again.
void share_slots(runtime::Plan& plan, const std::vector<bool>& is_donated);

}  // namespace fusile::schedule
