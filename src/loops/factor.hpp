// Factored reductions: one kernel computes partial results, and a second combines them.
#pragma once

#include <functional>
#include <vector>

#include "loops/schedule.hpp"

namespace fusile::loops {

/// Whether several groups can share a row, each leaving a partial result for a second kernel.
inline bool can_factor(const Nest& nest) {
    return nest.stages() == 1 && nest.passes() == 1 && !nest.has_column_reduction();
}

struct ScheduledNest {
    Nest nest;
    Schedule schedule;
};

/// Returns the kernels of a nest, in order. If its reduction is factored, or it has column
/// reductions, the first stores partial results, and `choose` schedules what combines them. The
/// temporaries are numbered from `next_value` on.
std::vector<ScheduledNest> factor_fully(ScheduledNest whole,
                                        const std::function<Schedule(const Nest&)>& choose,
                                        graph::ValueId& next_value);

}  // namespace fusile::loops
