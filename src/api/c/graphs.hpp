// Between graphs and their C forms.

#pragma once

#include <fusile/graph.hpp>

#include "api/c/boundary.hpp"

namespace fusile::capi {

const Graph& graph_of(const fusile_graph* handle);
void give_graph(fusile_graph** place, Graph graph);
Dim dim_of(const fusile_dim* extent);
/// The tensors, with the names of the specs.
fusile_list list_of(const std::vector<Tensor>& tensors, const std::vector<Spec>& specs);

}  // namespace fusile::capi
