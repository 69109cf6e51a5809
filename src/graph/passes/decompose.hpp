// The one pass that chooses algorithms by the target and the sizes.
#pragma once

#include "base/types/target.hpp"
#include "graph/passes/fragment.hpp"

namespace fusile::graph {

/// Writes out every Composite, and each product, convolution or attention that its template kernel
/// does not suit. Ops that nothing needs afterwards are dropped. It leaves bodies as they are.
Program decompose(Program program, const Target& target);

/// What computes the op's results from its operands on this target, or null if the op stays. It
/// refers to `operation` and `target`. The ops define this function.
FragmentBody decomposition_of(const Operation& operation, std::span<const TensorType> operands,
                              const Target& target);

}  // namespace fusile::graph
