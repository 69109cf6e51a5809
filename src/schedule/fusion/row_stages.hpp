// Joins nests that work on the same rows into one, in which each is a stage.
#pragma once

#include <optional>
#include <span>

#include "schedule/loops.hpp"

namespace fusile::schedule {

/// The longest side of a small matrix.
inline constexpr std::int64_t max_matrix_side = 16;

/// Whether the nest, divided evenly into rows, reads in each only that row of the value.
bool reads_own_row(const Nest& nest, graph::ValueId value, const Dim& rows);

/// Whether the nest computes the elements of a small matrix in each row, each from at most a sum.
bool can_be_row_stage(const Nest& nest, const Dim& rows);

/// The stages are in order, and read only their own rows of each other. Of what they write, only
/// `stored` goes to memory. Returns nothing if they do not fit in one kernel.
std::optional<Nest> build_row_stages(std::span<const Nest* const> stages,
                                     std::span<const graph::ValueId> stored, const Dim& rows,
                                     const Target& target);

}  // namespace fusile::schedule
