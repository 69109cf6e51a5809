// JVP and VJP of traced functions. Both add ordinary ops to the lazy graph, so their results fuse,
// and can be transformed again.
#pragma once

#include <map>

#include "transforms/closure.hpp"

namespace fusile::transforms {

struct Duals {
    Tensors primals;
    Tensors tangents;
};

/// Inputs past the last tangent have none.
Duals run_jvp(const graph::Subgraph& graph, Tensors inputs, Tensors tangents);

/// The primals, and then the tangents that are wanted, zeros too.
Tensors with_tangents(const Call& call, const Duals& duals, const Flags& wanted);

/// A recorded forward pass, whose VJP can be taken.
class Tape {
public:
    /// Inputs past the last flag are not active.
    Tape(graph::SubgraphPtr graph, Tensors inputs, Flags is_active);

    Tensors outputs() const;
    /// The inputs' cotangents. Outputs past the last cotangent have none. An input may have a total
    /// to which its cotangent is added. A gather from it then changes only the part that it read.
    Tensors vjp(const Tensors& cotangents, Tensors totals = {}) const;

private:
    bool try_to_scatter(int gather, const Tensor& cotangent, Tensors& totals) const;

    graph::SubgraphPtr graph_;
    int inputs_;
    Tensors values_;
    Flags is_active_;                   // by value
    std::map<int, Tensors> residuals_;  // by operation
};

}  // namespace fusile::transforms
