#pragma once

#include "base/types/target.hpp"
#include "schedule/loops.hpp"

namespace fusile::schedule {

/// Merges a few consecutive rows into one if they share most of their work, as the three components
/// of a force share a distance, or if they are the channels of a pixel. Otherwise returns the nest
/// unchanged.
Nest with_short_axis_unrolled(Nest nest, const Target& target);

}  // namespace fusile::schedule
