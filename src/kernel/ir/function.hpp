#pragma once

#include <vector>

#include "base/types/hash.hpp"
#include "kernel/ir/kernel.hpp"

namespace fusile::ir {

/// A function from scalars to scalars, with branches and loops but no memory. It is a user's lambda
/// or a reduction's combiner.
struct Function {
    std::vector<DType> parameters;
    std::vector<DType> results;
    Kernel body;
    Digest digest = {};
    double cost = 0;
    /// Where a device limits loops, a kernel that calls such a function has to check them.
    bool has_loops = false;
};

}  // namespace fusile::ir
