// What the attention kernels share: the layout of the operands, and the masking of scores.
#pragma once

#include <limits>
#include <optional>

#include "schedule/templates/template_op.hpp"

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
    lang::Expr at(lang::Expr start, lang::Expr feature) const;

    lang::Array array;
    int width = 1;

private:
    std::vector<lang::Expr> strides_;
    lang::Expr offset_;
};

/// A group's share of the work, which is a block of rows of one head. Row numbers are int32.
struct HeadBlock {
    /// The last rows are scheduled first, since causal attention has the most work for those
    /// queries. `interleaved_heads` heads go through their rows together: either 1, which suits the
    /// caches, or all of them.
    HeadBlock(const Bindings& bound, const Dim& heads, const Dim& rows, int block_rows,
              const Dim& interleaved_heads = 1);

    lang::Expr number = 0;  // among all the batches' heads
    lang::Expr batch = 0;
    lang::Expr head = 0;
    lang::Expr first_row = 0;
};

class Scores {
public:
    Scores(const TemplateOp& op, const Bindings& bound, const graph::Attention& attention);

    /// Scales and masks the dot product of a query and a key, either of which may be past the end.
    /// The score is also multiplied by `unit`, which must be 1 if a mask is added.
    lang::Expr of(lang::Expr product, lang::Expr batch, lang::Expr head, lang::Expr query,
                  lang::Expr key, double unit = 1) const;

    /// Scales a dot product that needs no mask.
    lang::Expr scaled(lang::Expr product, double unit) const;

    /// Whether a mask's numbers, which may be huge, get into the scores.
    bool adds_mask() const { return fill_ || (mask_ && mask_->array.dtype() != bool_); }

    /// One past the last key that this query can see, and the first query that can see this key.
    lang::Expr end_of_keys(lang::Expr query) const;
    lang::Expr first_query(lang::Expr key) const;

    /// Where one of the block's queries is among the rows of the results.
    lang::Expr result_row(const HeadBlock& block, lang::Expr query) const;

    /// Stores a query's offset and normalising factor for the VJP, and returns the factor. If the
    /// query sees no key, the sum that the factor multiplies is zero.
    lang::Expr finish_softmax(lang::Expr running_max, lang::Expr total, const lang::Array& pairs,
                              lang::Expr row, lang::Expr stores) const;

    lang::Expr queries;
    lang::Expr keys;

private:
    graph::Attention attention_;
    std::optional<Heads> mask_;
    std::optional<lang::Expr> factor_;  // of the scale
    std::optional<lang::Expr> fill_;
    std::optional<lang::Expr> heads_;  // if they are interleaved
};

/// What is subtracted from a row's scores before exp: their running max, or 0 if all are masked.
inline lang::Expr offset_for(lang::Expr running_max) {
    return select(running_max == masked_score, 0, running_max);
}

/// Launches the forward kernel for tensor cores, if they can take these operands.
bool try_tensor_cores(const TemplateOp& op, const graph::Attention& attention,
                      TemplateKernel kernel);

}  // namespace fusile::schedule
