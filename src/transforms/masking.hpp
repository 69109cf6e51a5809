// Running a function for only some positions of a batch, as a branch or a loop under vmap does.
//
// Whole-batch ops cannot skip a position. So an inactive position repeats the work of an active
// one, which can neither fail nor loop where the plain function would not, and its result is
// dropped.
#pragma once

#include "transforms/closure.hpp"

namespace fusile::transforms {

/// Each position takes the one list's tensors or the other's.
Tensors choose_each(const Call& call, const Tensor& conditions, Tensors if_true,
                    const Tensors& if_false);

/// Whether some inputs could make it report an error, or never end.
bool may_fail(const graph::Subgraph& graph);

/// In the batched inputs, each position that is off gets the values of the first that is on.
Tensors filled_from_active(const Call& call, Tensors inputs, const Flags& is_batched,
                           const Tensor& is_on);

/// `run_batched`, in which positions that are off have no effect, and add nothing to a derivative.
/// Their results are unspecified.
Tensors run_masked(const Call& call, const graph::Subgraph& graph, Tensors inputs,
                   const Flags& is_batched, const Tensor& is_on);

}  // namespace fusile::transforms
