#pragma once

#include "loops/sequential.hpp"

namespace fusile::loops {

/// Unrolls all the loops within a row, and makes the stages one. Temporaries become terms, and the
/// state on chip is accessed at fixed places, so it can stay in registers. Fails if that takes more
/// than `max_terms`.
std::optional<SequentialNest> unroll_rows(const SequentialNest& loop, std::int64_t max_terms);

}  // namespace fusile::loops
