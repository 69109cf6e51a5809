#pragma once

#include <vector>

#include "api/call.hpp"

namespace fusile {

/// The launch's results. It may have no groups, and its tensors may be empty.
std::vector<Tensor> add_launch(const Call& call, const graph::Launch& launch,
                               std::vector<Tensor> operands,
                               const std::vector<graph::TensorType>& types, Device device);

}  // namespace fusile
