#pragma once

#include <string>
#include <vector>

#include "support/reference.hpp"

namespace fusile::testing {

/// Pending tensors, with the values that the reference gives them.
struct RandomProgram {
    struct Output {
        Tensor tensor;
        reference::Array expected;
        reference::Real tolerance = 0;  // 0 unless the last op is a math function
    };

    std::vector<Output> outputs;
    std::string text;  // one line for each op

    std::vector<Tensor> tensors() const;
};

/// The same program for the same seed, on any device, less what that device does not promise: ops,
/// views, broadcasts, reductions and indexing, over odd and empty shapes.
RandomProgram random_program(unsigned seed, Device device);

}  // namespace fusile::testing
