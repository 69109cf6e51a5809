// A few plans that between them serve every size of a graph.
#pragma once

#include "aot/size_box.hpp"

namespace fusile::aot {

/// Plans a variant for the box, deciding on the example. Returns what it assumed.
using VariantPlanner = std::function<std::vector<sizes::Guard>(const SizeBox&, const Shape&)>;

/// Calls `plan` until it is proved that each point is in some variant's box and passes its guards.
/// Throws ShapeError, which names the op to blame, if that takes too many.
void cover(const SizeBox& whole, const VariantPlanner& plan);

}  // namespace fusile::aot
