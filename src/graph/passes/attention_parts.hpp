// Writing the Attention primitive for one that was recognised.
#pragma once

#include <limits>

#include "graph/passes/matching.hpp"

namespace fusile::graph {

inline constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// Those of the indices in an attention. Heads are counted across the whole batch.
enum AttentionVariable : int { head_variable, row_variable, column_variable, batch_variable };

/// An op on the scores that hides some of them.
struct Masking {
    /// It is added, or else chooses between the score and `fill`.
    Element mask;
    std::optional<Element> fill = {};
    /// That it is subtracted, or that true hides.
    bool is_negated = false;
    /// The scales that come after it.
    std::vector<Factor> scales = {};
};

/// A mask of bools.
struct KeyFlags {
    Element element;
    bool is_negated;
};

/// The operands of the library's op, as they lie in the source.
struct AttentionParts {
    /// Returns the result, in the shape of the product that it replaces.
    ValueId add_to(Builder& out) const;

    const Program* program;
    TensorType result;
    Attention attention = {.empty_rows_are_nan = true};
    std::vector<Element> inputs = {};  // the queries, the transposed keys and the values
    Dim all_heads = 1;                 // of all the batches
    Dim heads = 1;
    Dim group = 1;  // the heads that share their keys
    Dim stack = 1;  // those of them that were just more rows of one product
    Dim queries = 1;
    Dim keys = 1;
    bool has_keys_first = false;  // as in (k @ q.T).T, where the first two inputs are transposed

    std::vector<Factor> scales = {};  // beyond `attention.scale`
    std::vector<KeyFlags> flags = {};
    std::vector<Masking> biases = {};
    std::optional<Element> fill = {};
    bool fills_with_lowest = false;
    /// Those of the score function, and whether each is a scalar.
    std::vector<std::pair<Element, bool>> function_operands = {};

private:
    ValueId input(Builder& out, int place) const;
    ValueId compact(Builder& out, const Element& mask) const;
    ValueId scaled(Builder& out, ValueId x, std::span<const Factor> factors) const;
    std::optional<ValueId> joined_masks(Builder& out) const;
};

}  // namespace fusile::graph
