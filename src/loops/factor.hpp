// Split reductions: one kernel computes partial results, and a second combines them.
#pragma once

#include <utility>

#include "loops/schedule.hpp"

namespace fusile::loops {

/// Whether several groups can share a row, each leaving a partial result for a second kernel.
inline bool can_factor(const Nest& nest) {
    return nest.stages() == 1 && nest.passes() == 1 && !nest.has_column_reduction();
}

/// Divides a nest whose rows are reduced in chunks into two nests. The first stores a partial
/// result for each chunk, and the second combines those and finishes the rows. The temporaries are
/// numbered from `next_value` on.
std::pair<Nest, Nest> factor_row_reductions(const Nest& nest, const Schedule& schedule,
                                            graph::ValueId& next_value);

/// Does the same for a nest with column reductions. In the first nest, each set of threads that
/// shares rows stores a partial result for every column. The second has those columns as its rows.
std::pair<Nest, Nest> factor_column_reductions(const Nest& nest, const Schedule& schedule,
                                               graph::ValueId& next_value);

}  // namespace fusile::loops
