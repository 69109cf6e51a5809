#pragma once

#include "transforms/graph.hpp"

namespace fusile::transforms {

/// The same graph, with what it computes from its weights alone as weights in their place. All its
/// weights are on `device`, which does that work now. A weight of one element becomes a constant.
/// Results that are much larger than their weights, as when those are quantised, stay as ops.
detail::GraphParts fold_weights(const detail::GraphParts& graph, Device device);

/// The same graph, with its products' weights also in the order in which `target` reads them.
/// `device` packs them now. The result only runs: it has no derivatives, and cannot be saved.
detail::GraphParts pack_weights(const detail::GraphParts& graph, Device device,
                                const Target& target);

}  // namespace fusile::transforms
