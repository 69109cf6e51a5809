// Pending work that nobody reads can keep far more memory alive than its results would take, as in
// `losses.push_back(mean(batch))`. So the nodes that may do that are watched. Whenever the memory
// in use has grown, or has run out, the graph behind them is surveyed as by a garbage collector,
// and the work that would free memory is run.
#pragma once

#include <span>
#include <vector>

#include "api/handle.hpp"

namespace fusile {

/// Records a new node, and may run pending work.
void watch_pending(const NodePtr& node);

/// Finds the other pending tensors that alone keep some of `bases` alive, which lie behind `roots`.
/// Evaluating those too would release the bases.
std::vector<NodePtr> pending_readers(std::span<const NodePtr> roots,
                                     std::span<const graph::Node* const> bases);

}  // namespace fusile
