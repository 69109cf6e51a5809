#pragma once

#include "schedule/resident/resident.hpp"

namespace fusile::schedule {

/// Nothing if the loop is better left to launch its kernels.
std::optional<Residency> choose_residency(const PlannedLoop& loop, const Target& target);

}  // namespace fusile::schedule
