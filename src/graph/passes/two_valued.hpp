// Reading the masks of attention, which are often made from positions or from one tensor of bools.
#pragma once

#include "graph/passes/matching.hpp"

namespace fusile::graph {

/// A tensor that has one value where some test is true, and another where it is not.
struct TwoValued {
    Formula if_true;
    Formula if_false;
    /// The test is these bools, or else that the position is on or below the diagonal.
    std::optional<Element> flags = {};
    bool is_triangular = false;
    /// What has to be so of the scalars for all that to hold.
    std::vector<Formula> conditions = {};
};

/// `ahead` is how far the element lies beyond the diagonal.
std::optional<TwoValued> as_two_valued(const Match& match, const Element& x, const Index& ahead);

}  // namespace fusile::graph
