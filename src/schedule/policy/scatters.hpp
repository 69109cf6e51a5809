#pragma once

#include "schedule/loops.hpp"

namespace fusile::schedule {

/// `choose_schedule` for a nest that is a scatter.
Schedule schedule_scatter(const Nest& nest, const Target& target);

}  // namespace fusile::schedule
