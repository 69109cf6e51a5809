// A recording cannot change a library's call. So nearby sizes make the same calls at the same
// addresses: the temporaries are laid out for sizes that are rounded up, and each product runs over
// the rows that this adds too. Nothing reads those rows of its result.
#pragma once

#include "plan/lowering.hpp"

namespace fusile::runtime {

/// The plan's registers at the rounded sizes, given those at the true ones. Nothing if some call
/// cannot be padded, or that would slow it down.
std::optional<std::vector<std::int64_t>> padded_registers(const LoweredPlan& plan,
                                                          std::span<const std::int64_t> registers);

}  // namespace fusile::runtime
