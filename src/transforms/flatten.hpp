#pragma once

#include "transforms/closure.hpp"

namespace fusile::transforms {

/// Lays the nodes of a trace out as subgraphs. `outputs` and `effects` have a list for each.
Closure flatten(const Call& call, graph::TraceId trace, const Tensors& parameters,
                const std::vector<Tensors>& outputs, const std::vector<Tensors>& effects);

}  // namespace fusile::transforms
