// The body of a loop as a sequential nest, with one stage for each fusion root.
#pragma once

#include "loops/sequential.hpp"
#include "schedule/fusion/nest_builder.hpp"

namespace fusile::schedule {

struct BuiltLoop {
    SequentialNest nest;          // as one row
    std::vector<int> operations;  // all that it computes, in order
    /// Set if the loop's condition is that any flag of a mask is set. It is that reduction, which
    /// the nest leaves out, since each row watches its own flags.
    std::optional<int> any_flag = {};
};

/// The operation of a loop's body that gives the number of the pass, if it has one.
std::optional<int> counter_of(const graph::Program& body);

/// `body` is the loop's, with its products written out. Fails if an op has kernels of its own.
std::optional<BuiltLoop> build_loop_body(const graph::Control& control, const graph::Program& body,
                                         const Target& target);

}  // namespace fusile::schedule
