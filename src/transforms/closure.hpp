// Traces a function: it runs once on stand-ins, and the ops that it made become a flat Program.
#pragma once

#include "graph/ir/program.hpp"
#include "transforms/lists.hpp"

namespace fusile::transforms {

/// Traced functions of the same parameters, with the tensors that any of them captured.
struct Closure {
    std::vector<graph::SubgraphPtr> graphs;
    Tensors captured;

    const graph::Subgraph& body() const { return *graphs.back(); }
};

enum class Tracing : std::uint8_t {
    by_types,
    with_values,  // so the function may read what it computes
    for_a_plan,   // no transform will see the graph, so its ops take their final form
    for_export,   // it may meet any transform, device and size later
};

/// Changes the results of traced functions, one list for each, once all are known.
using Reconcile = std::function<void(std::vector<Tensors>&)>;

/// The parameters have the types and the devices of `examples`.
Closure trace_functions(const Call& call, const Tensors& examples,
                        const std::vector<FlatFunction>& functions,
                        Tracing tracing = Tracing::by_types, const Reconcile& reconcile = {});

/// Returns a stand-in for one position along the first axis of each tensor.
Tensors one_of_each(const Call& call, const Tensors& stacks);

/// A user's function, in which ops have their own names and lines.
FlatFunction as_callers(FlatFunction f);

Types output_types(const graph::Subgraph& graph);
Device device_of(const graph::Subgraph& graph, graph::ValueId value);
/// Throws DeviceError unless all of its ops and outputs are on the device.
void require_on(const Call& call, const graph::Subgraph& graph, Device device);

}  // namespace fusile::transforms
