#pragma once

#include "schedule/resident/resident.hpp"

namespace fusile::schedule {

/// Nothing if the loop is better left to launch its kernels.
std::optional<Residency> choose_residency(const PlannedLoop& loop, const Target& target);

/// How many passes of a loop that is not resident the host starts for each condition that it reads.
int passes_between_waits(const PlannedLoop& loop, const Target& target);

}  // namespace fusile::schedule
