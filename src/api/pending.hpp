// Pending work that nobody reads can keep far more memory alive than its results would take, as in
// `losses.push_back(mean(batch))`. So the nodes that may do that are watched. Whenever the memory
// in use has grown, or has run out, the graph behind them is surveyed as by a garbage collector,
// and the work that would free memory is run.
#pragma once

#include <span>
#include <vector>

#include "api/handle.hpp"

namespace fusile {

/// Takes note of a new node, and may run pending work.
void watch_pending(const NodePtr& node);

/// Other pending tensors that need some of `bases`, which lie behind `roots`, where nothing else
/// does. Evaluating them too would release those bases.
std::vector<NodePtr> pending_readers(std::span<const NodePtr> roots,
                                     std::span<const graph::Node* const> bases);

}  // namespace fusile
