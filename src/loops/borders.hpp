// Splitting the interior of a loop from its border. In the interior the tests and folds of pads and
// concatenations are settled, so accesses are plain and contiguous.
#pragma once

#include <optional>
#include <vector>

#include "loops/transforms.hpp"

namespace fusile::loops {

/// The nest as if no coordinate ever had to be folded. That is what most of its elements see, so
/// schedules are chosen for it.
Nest with_coordinates_unfolded(Nest nest);

/// A long stretch of the inner part in which some test or fold is settled, if there is one. The
/// nest's loops must be split.
std::optional<PeelBorder> find_interior(const Nest& nest, Loop loop, const Dim& inner);

/// A term as it is in the interior.
struct InteriorTerm {
    graph::Index index;
    std::optional<bool> outcome = {};  // of an `inside` term, if that is settled
    /// Whether the outcome holds only for most values of the outer part. The others are all border.
    bool is_presumed = false;
};

/// By term. The nest's loops must be split.
std::vector<InteriorTerm> interior_terms(const Nest& nest, const PeelBorder& peel);

}  // namespace fusile::loops
