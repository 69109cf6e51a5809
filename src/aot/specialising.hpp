#pragma once

#include <span>

#include "schedule/plan_writer.hpp"

namespace fusile::aot {

/// Writes the launches' sizes and the plan's scalars into the kernels. Only loops' counters are
/// left as arguments.
void specialise(schedule::Draft& draft, std::span<const Number> scalars);

}  // namespace fusile::aot
