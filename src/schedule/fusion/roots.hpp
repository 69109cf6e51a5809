// The first half of fusion: finding the fusion roots, the operations that are computed just once.
#pragma once

#include <string_view>
#include <vector>

#include "base/types/target.hpp"
#include "graph/ir/program.hpp"

namespace fusile::schedule {

/// An operation that starts out as a kernel of its own. Every other operation is inlined into the
/// roots that read it. Merging may later put several roots in one kernel, and leave some unstored.
struct FusionRoot {
    int operation = 0;
    std::string_view why;               // set if only its cost or a limit made it a root
    std::vector<graph::ValueId> reads;  // inputs, and results of other roots
};

/// Returns the roots in program order. With `fuse` off, every operation that computes is a root.
std::vector<FusionRoot> find_fusion_roots(const graph::Program& program, const Target& target,
                                          bool fuse);

}  // namespace fusile::schedule
