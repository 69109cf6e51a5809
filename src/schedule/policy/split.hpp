#pragma once

#include <utility>

#include "schedule/policy/tiling.hpp"

namespace fusile::schedule {

/// A nest whose tiling splits its rows, as two: one that leaves a partial result for each split,
/// and one that combines those and finishes the rows. Temporaries are numbered from `next_value`
/// on.
std::pair<Nest, Nest> split_rows(const Nest& nest, const Tiling& tiling,
                                 graph::ValueId& next_value);

/// Likewise for a nest that folds. Each team leaves a partial result for every position, and the
/// second nest has the positions for its rows.
std::pair<Nest, Nest> split_folds(const Nest& nest, const Tiling& tiling,
                                  graph::ValueId& next_value);

}  // namespace fusile::schedule
