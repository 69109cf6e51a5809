// Whether a legal merge is also a wise one.
#pragma once

#include <optional>

#include "schedule/fusion/nest_builder.hpp"

namespace fusile::schedule {

/// Why `a` and `b` are better left apart. `allowance` is the recomputation that is free.
std::optional<Refusal> objection(const Nest& merged, const Nest& a, const Nest& b,
                                 const Target& target, double allowance);

}  // namespace fusile::schedule
