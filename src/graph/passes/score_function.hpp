// Any elementwise ops between the first product of an attention and its softmax, as a function
// that the kernel applies to each score.
#pragma once

#include "graph/passes/matching.hpp"

namespace fusile::graph {

struct ScoreFunction {
    /// It takes the product, and then the operands' elements.
    std::shared_ptr<const ir::Function> function;
    std::vector<Element> operands;
    /// What the ops on the product's way read besides it. Each may have other users.
    std::vector<ValueId> sides;
};

/// Nothing, unless `score` follows from one element of a product by a few scalar ops.
std::optional<ScoreFunction> find_score_function(
    const Match& match, const Element& score,
    const std::function<bool(const Element&)>& is_product);

}  // namespace fusile::graph
