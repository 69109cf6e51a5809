// Where the host reads a loop's condition, waiting for it can take longer than a pass. So each
// kernel of the body is predicated on the condition, and the host starts several passes at once.
#pragma once

#include <optional>

#include "schedule/plan_writer.hpp"

namespace fusile::schedule {

/// A body that runs this one up to `passes` times, while its first carried value is true, and
/// updates the carried values in place. Returns nothing if a step cannot be predicated.
std::optional<Draft> predicate_passes(Draft body, int passes, const Target& target);

}  // namespace fusile::schedule
