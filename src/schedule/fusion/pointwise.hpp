// Nests in which each point touches only its own element of each tensor. Two such nests of one
// extent can always merge, and lose nothing by it. So fusion merges just their outlines, and builds
// the nest once at the end, where building it for each merge would take quadratic time.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "schedule/loops.hpp"

namespace fusile::schedule {

struct PointwiseOutline {
    Dim extent;
    std::vector<NestBuffer> buffers;
    /// An upper bound on the terms that are neither loads nor stores.
    std::size_t other_terms = 0;

    std::size_t most_terms() const { return other_terms + buffers.size(); }
};

/// Nothing unless the nest is pointwise.
std::optional<PointwiseOutline> outline_of(const Nest& nest);

/// `is_needed` says whether a value that one of the two writes has other readers.
PointwiseOutline merge_outlines(const PointwiseOutline& a, const PointwiseOutline& b,
                                const std::function<bool(graph::ValueId)>& is_needed);

}  // namespace fusile::schedule
