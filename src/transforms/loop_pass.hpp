// One pass of a loop, in the form that is best to plan.
#pragma once

#include "transforms/closure.hpp"

namespace fusile::transforms {

/// Replays a loop's body. Small costly values that no pass changes are computed before the loop.
/// Small branches become selects and short inner scans are unrolled, so that they do not keep the
/// loop from running inside one kernel.
class LoopPass {
public:
    /// The body's first `changing` inputs differ from pass to pass, and the rest are `captured`.
    LoopPass(const graph::Subgraph& body, std::size_t changing, Tensors captured);

    Tensors operator()(const Tensors& changing) const;

private:
    const graph::Subgraph& body_;
    Tensors captured_;
    Tensors hoisted_;  // by value
};

}  // namespace fusile::transforms
