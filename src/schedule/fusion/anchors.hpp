// The first half of fusion: which operations must, or should, be computed just once.
#pragma once

#include <string_view>
#include <vector>

#include "base/types/target.hpp"
#include "graph/ir/program.hpp"

namespace fusile::schedule {

/// An operation that starts out as a kernel of its own. All others are recomputed wherever an
/// anchor needs them. Merging may later put anchors together, and leave some of them unstored.
struct Anchor {
    int operation = 0;
    std::string_view why;               // if nothing but cost or a limit made it one
    std::vector<graph::ValueId> reads;  // inputs, and results of other anchors
};

/// In the program's order. With `fuse` off, every operation that computes something is one.
std::vector<Anchor> find_anchors(const graph::Program& program, const Target& target, bool fuse);

}  // namespace fusile::schedule
