// Gives each axis within a nest's two flat loops a loop of its own.
#pragma once

#include "loops/nest.hpp"

namespace fusile::loops {

/// The counter of a loop of a subdivided nest.
inline graph::Index counter_of(Loop loop, const Dim& extent) {
    return graph::Index::variable(inner_variable(loop), extent);
}

/// The new loops are the axes of the parallel loop and then those of the reduced one, and none has
/// the role that its number has in other nests. The terms keep their numbers.
Nest subdivided(Nest nest, const Dims& parallel_axes, const Dims& reduced_axes);

/// Sets `Term::loops` in such a nest, from the indices.
void find_loops_of_terms(Nest& nest);

}  // namespace fusile::loops
