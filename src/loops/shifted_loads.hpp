// The taps of a stencil read the same packs as its centre, a few elements along. So a thread takes
// most of a tap's elements from a pack that it has loaded anyway.
#pragma once

#include <optional>

#include "loops/nest.hpp"

namespace fusile::loops {

/// Element `i` of a pack is element `i + shift` of that of another load, where that is in the pack.
struct ShiftedLoad {
    int aligned_load;
    int shift;
};

/// The nest's loops must be split, and `inner_loops` is its `inner_dependence`.
std::optional<ShiftedLoad> as_shifted_load(const Nest& nest, const std::vector<Loops>& inner_loops,
                                           const Term& load, Loop loop, int width);

}  // namespace fusile::loops
