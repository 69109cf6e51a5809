// What the attention kernels share: the layout of the operands, and the masking of scores.
#pragma once

#include <limits>
#include <optional>
#include <variant>

#include "schedule/templates/mask_spans.hpp"

namespace fusile::schedule {

inline constexpr double masked_score = -std::numeric_limits<double>::infinity();

struct AttentionSizes {
    explicit AttentionSizes(const TemplateOp& op);

    /// The number of pairs of a query and a key.
    Estimate pairs() const { return Estimate(batches * heads * queries) * keys; }

    Dim batches;
    Dim heads;
    Dim queries;
    std::int64_t features;
    Dim key_heads;
    Dim keys;
    std::int64_t value_features;
};

/// Whether every row starts and ends at a multiple of `count` elements.
bool has_aligned_rows(const graph::Layout& layout, std::int64_t count);

/// An operand of shape (batches, heads, rows, features).
class Heads {
public:
    /// Asking whether the rows suit vectors ties a plan to their alignment.
    enum class Loads : std::uint8_t { vectors, scalars };

    Heads(const TemplateOp& op, const Bindings& bound, int operand, Loads loads = Loads::vectors);

    lang::Expr start_of(lang::Expr batch, lang::Expr head, lang::Expr row) const;
    /// Loads `width` features of the row that begins at `start`.
    std::vector<lang::Expr> load(lang::Expr start, lang::Expr feature) const;
    lang::Expr index_of(lang::Expr start, lang::Expr feature) const;
    lang::Expr at(lang::Expr start, lang::Expr feature) const;

    lang::Array array;
    int width = 1;

private:
    std::vector<lang::Expr> strides_;
    lang::Expr offset_;
};

/// A group's share of the work, which is a block of rows of one head. Row numbers are int32.
struct HeadBlock {
    struct Order {
        /// How many heads go through their rows together: either 1, which suits the caches, or all.
        Dim interleaved_heads = 1;
        /// The rows with the most work go first. In causal attention those are the last queries,
        /// and the first keys.
        bool starts_at_end = true;
        /// The blocks come from both ends in turn.
        bool alternates_ends = false;
    };

    HeadBlock(const Bindings& bound, const Dim& heads, const Dim& rows, int block_rows,
              const Order& order)
        : HeadBlock(bound, heads, rows, block_rows, order, bound.group()) {}
    /// For a group that takes several.
    HeadBlock(const Bindings& bound, const Dim& heads, const Dim& rows, int block_rows,
              const Order& order, lang::Expr place);

    lang::Expr number = 0;  // among all the batches' heads
    lang::Expr batch = 0;
    lang::Expr head = 0;
    lang::Expr first_row = 0;
};

/// A query and a key, either of which may be past the end.
struct Pair {
    lang::Expr batch;
    lang::Expr head;
    lang::Expr query;
    lang::Expr key;
};

class Scores {
public:
    Scores(const TemplateOp& op, const Bindings& bound, const graph::Attention& attention);

    /// The score of a pair with this dot product.
    lang::Expr of(lang::Expr product, const Pair& pair) const {
        return select(is_visible(pair), unmasked(product, pair), masked_score);
    }
    /// The same for a pair that is visible.
    lang::Expr unmasked(lang::Expr product, const Pair& pair) const;
    /// Whether both exist, and the key is not in the query's future.
    lang::Expr is_visible(const Pair& pair) const;

    /// A positive scale that nothing is added to does not change which score is the greatest, so it
    /// can wait until the exponential. This gives the score without it.
    lang::Expr before_deferred_scale(lang::Expr product, const Pair& pair) const;
    double deferred_scale() const { return defers_scale_ ? attention_.scale : 1; }

    /// One past the last key that this query can see.
    lang::Expr end_of_keys(lang::Expr query) const;

    /// It has all the keys that a block's queries can see, starts at a multiple of `step`, and is
    /// never empty.
    RowRange keys_of(const HeadBlock& block, int block_rows, int step) const;
    /// The same for the queries that can see a block's keys, from any start.
    RowRange queries_of(const HeadBlock& block, int block_rows) const;

    /// Where one of the block's queries is among the rows of the results.
    lang::Expr result_row(const HeadBlock& block, lang::Expr query) const;

    /// Stores a query's offset and normalising factor for the VJP, and returns the factor. If the
    /// query sees no key, the sum that the factor multiplies is zero.
    lang::Expr finish_softmax(lang::Expr running_max, lang::Expr total, const lang::Array& pairs,
                              lang::Expr row, lang::Expr stores) const;

    lang::Expr queries;
    lang::Expr keys;

private:
    lang::Expr element_of(const Heads& operand, const Pair& pair) const;
    lang::Expr changed(lang::Expr product, const Pair& pair) const;
    lang::Expr with_mask(lang::Expr score, const Pair& pair) const;

    graph::Attention attention_;
    std::optional<MaskSpans> spans_;
    bool defers_scale_ = false;
    std::vector<std::variant<lang::Expr, Heads>> function_operands_;
    std::optional<Heads> mask_;
    std::optional<lang::Expr> factor_;  // of the scale
    std::optional<lang::Expr> fill_;
    std::optional<lang::Expr> heads_;  // if they are interleaved
};

/// What is subtracted from a row's scores before exp: their running max, or 0 if all are masked.
inline lang::Expr offset_for(lang::Expr running_max) {
    return select(running_max == masked_score, 0, running_max);
}

}  // namespace fusile::schedule
