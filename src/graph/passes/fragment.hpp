// Writing a piece of a program with the ordinary ops.
#pragma once

#include <functional>

#include <fusile/tensor.hpp>

#include "graph/ir/program.hpp"

namespace fusile::graph {

using FragmentBody = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// Traces `body` on stand-ins of these types, for `Rewriter::splice`. It may use no other tensor,
/// and no result may be empty. All its ops get `origin`. The transforms define this function.
Program trace_fragment(std::span<const TensorType> inputs, const Origin& origin,
                       const FragmentBody& body);

}  // namespace fusile::graph
