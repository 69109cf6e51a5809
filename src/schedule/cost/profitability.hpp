// The profitability check of fusion: whether a legal merge also pays.
#pragma once

#include <optional>

#include "schedule/fusion/nest_builder.hpp"

namespace fusile::schedule {

/// Returns why `a` and `b` are better left apart, or nothing if the merge pays. It pays if the cost
/// model gives it no more time than the two.
std::optional<Refusal> check_profitability(const Nest& merged, const Nest& a, const Nest& b,
                                           const Target& target);

}  // namespace fusile::schedule
