// Giving an exported function its sizes and its device.
#pragma once

#include "base/sizes/substitution.hpp"
#include "transforms/user_rules.hpp"

namespace fusile::transforms {

/// Adds the ops to the lazy graph, with `sizes` in the place of their symbols. Throws ShapeError
/// if an op is wrong at these sizes, as one from a file may be.
Tensors replay_on(Device device, sizes::Substitution& sizes, const graph::Subgraph& graph,
                  Tensors operands);

/// Likewise for what `trace_rule` gave. `sizes` lacks only the batch.
Tensors replay_rule(const Call& call, const RuleSignature& signature, const Closure& rule,
                    sizes::Substitution sizes, const Tensors& parameters);

}  // namespace fusile::transforms
