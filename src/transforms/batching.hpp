// Running a traced function on a whole batch, which is the first axis of what is batched.
#pragma once

#include "transforms/closure.hpp"

namespace fusile::transforms {

/// Broadcasts the tensors that are not batched. Tensors past the last flag are not batched.
Tensors as_batches(const Call& call, Tensors tensors, const Flags& is_batched, const Dim& size);

/// The outputs are batched if they vary with a batched input, or if `wanted` says so. Past its last
/// flag it wants all.
Tensors run_batched(const Call& call, const graph::Subgraph& graph, Tensors inputs,
                    Flags is_batched, const Dim& size, const Flags& wanted = {});

/// `f` of each position of `batches`.
Tensors map_batch(const Call& call, const FlatFunction& f, const Tensors& batches, const Dim& size);

}  // namespace fusile::transforms
