#pragma once

#include "base/types/target.hpp"
#include "graph/ir/program.hpp"

namespace fusile::graph {

struct PackedProgram {
    Program program;
    /// The values that follow from the weights alone, and are meant to be computed once.
    std::vector<ValueId> packed;
};

/// Has a CPU's products and convolutions read their weights in the order of a GEMM's strips, so
/// that no run packs them. The weights are the inputs from `first_weight` on. The result has no
/// derivatives.
PackedProgram with_packed_weights(const Program& program, ValueId first_weight,
                                  const Target& target);

}  // namespace fusile::graph
