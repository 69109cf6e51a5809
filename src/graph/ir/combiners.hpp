#pragma once

#include <memory>

#include "graph/ir/primitive.hpp"

namespace fusile {

using CombinerPtr = std::shared_ptr<const graph::Combiner>;

CombinerPtr make_combiner(std::shared_ptr<const ir::Function> function,
                          std::vector<Number> identity, bool rounds, bool commutes = true,
                          std::optional<ir::Op> op = {});

/// Reduces single values by `add`, `multiply`, `minimum` or `maximum`.
CombinerPtr plain_combiner(ir::Op op, DType dtype);

/// The sum of a matrix product or a convolution.
CombinerPtr contraction_combiner(graph::Contraction contraction, DType dtype);

/// Reduces (value, position) pairs to the first pair that `minimum` or `maximum` would choose.
CombinerPtr winner_combiner(ir::Op op, DType value, DType position);

/// The combiner of an online softmax. A pair of a running max and a total stands for `total *
/// exp(maximum)`, and two pairs are summed under the larger maximum.
CombinerPtr exponentials_combiner(DType dtype);

}  // namespace fusile
