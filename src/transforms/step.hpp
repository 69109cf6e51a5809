// Running a traced function again, op by op, into the lazy graph.
#pragma once

#include "transforms/closure.hpp"

namespace fusile::transforms {

/// Adds a primitive in the form that suits: its general one while a transform may yet meet it, and
/// else the one that can be planned. Any extent may be 0.
Tensors add_primitive(const Call& call, const graph::Primitive& primitive, const Tensors& operands,
                      const Types& types, Device device);

/// One op of a traced function, with tensors for its operands. Ops that are made while it lives
/// have its name and line.
class Step {
public:
    /// `values` has those of the graph so far, and `marks` a flag for each of the graph's.
    Step(const graph::Subgraph& graph, int operation, const Tensors& values, const Flags& marks);

    template <class Kind>
    const Kind& as() const {
        return std::get<Kind>(primitive);
    }

    /// Made when first wanted, unless a rule has set them.
    const Tensors& results();
    const Tensor& result() { return results()[0]; }
    void set_results(Tensors results) { results_ = std::move(results); }

    /// The same op on other operands of the same types.
    Tensors on(const Tensors& others) const {
        return add_primitive(call, primitive, others, types, device);
    }
    /// Another op, whose results are batches of this one's.
    Tensors batched(const graph::Primitive& other, const Tensors& batches) const;
    const Dim& batch_size() const;

    const Call call;
    const graph::Primitive& primitive;
    const Types types;
    const Device device;
    const Tensors operands;
    /// By operand: whether it has a derivative, or whether it is a batch.
    const Flags is_marked;
    /// What a rule keeps from the forward pass for the backward one.
    Tensors residuals;

private:
    Tensors results_;
};

Tensors outputs_among(const graph::Subgraph& graph, const Tensors& values);
Flags outputs_among(const graph::Subgraph& graph, const Flags& marks);

Tensors replay(const graph::Subgraph& graph, Tensors inputs);

/// By value: whether it depends on a marked input, and whether it does so with a derivative.
Flags varying_values(const graph::Subgraph& graph, Flags inputs);
Flags active_values(const graph::Subgraph& graph, Flags inputs);

/// Propagates marks through a loop's body to a fixed point. Returns its inputs' flags, with each of
/// the first `carried` marked if some iteration marks it.
Flags after_any_pass(const graph::Subgraph& body, std::size_t carried, Flags inputs,
                     Flags (*spread)(const graph::Subgraph&, Flags));

}  // namespace fusile::transforms
