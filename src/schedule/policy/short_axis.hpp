#pragma once

#include "base/types/target.hpp"
#include "schedule/fusion/nest.hpp"

namespace fusile::schedule {

/// Where the last few of the parallel loop's positions share most of their work, as the three axes
/// of a force share a distance, one row takes them all. Otherwise it is the nest as it was.
Nest with_short_axis_unrolled(Nest nest, const Target& target);

}  // namespace fusile::schedule
