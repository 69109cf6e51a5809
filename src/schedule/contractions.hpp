// A matrix product or a convolution is either one call to a vendor's library, or an ordinary sum of
// products, which fuses with its neighbours and is tiled by its schedule.
#pragma once

#include "schedule/planner.hpp"

namespace fusile::schedule {

/// Describes a Matmul or a Conv to a library.
runtime::BasicLibraryCall<Dim> library_call_of(const graph::Program& program,
                                               const graph::Operation& operation);

/// Writes out those that no library takes. It leaves bodies as they are.
graph::Program expand_contractions(graph::Program program, const LibraryTest& has_library,
                                   const Target& target);

enum class Storing : std::uint8_t { by_cost, always, never };

/// What becomes of each operation's result before any merge. Between the factors of such a sum and
/// the sum there is a value for each product, which is never stored. The factors and the result
/// are, so that only a merge, which knows the tiles, inlines them. So is the padding under other
/// windows.
std::vector<Storing> storing_around_contractions(const graph::Program& program);

}  // namespace fusile::schedule
