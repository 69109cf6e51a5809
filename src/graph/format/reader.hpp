#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <fusile/error.hpp>
#include <fusile/graph.hpp>

#include "graph/ir/primitive.hpp"

namespace fusile::graph_format {

/// Gives the tensor of that name, and throws FileError unless it has that type and checksum.
using WeightSource = std::function<Tensor(const std::string& name, const graph::TensorType& type,
                                          const std::optional<std::string>& checksum)>;

/// Runs nothing of the graph. Its FileError gives only the cause.
Graph read_graph(std::string_view text, const WeightSource& weights);

/// A transform needs a rule that lay too deep for the file.
class UnsavedRule : public ValueError {
public:
    using ValueError::ValueError;
};

}  // namespace fusile::graph_format
