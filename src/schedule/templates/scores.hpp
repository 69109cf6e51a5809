// What the kernels of attention share: where the operands lie, and which scores count.
#pragma once

#include <limits>
#include <optional>

#include "schedule/templates/routine.hpp"

namespace fusile::schedule {

inline constexpr double hidden_score = -std::numeric_limits<double>::infinity();

struct AttentionSizes {
    explicit AttentionSizes(const Routine& routine);

    /// Multiplications, for each feature.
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

/// An operand as (batches, heads, rows, features).
class Heads {
public:
    Heads(const Routine& routine, const Bindings& bound, int operand);

    lang::Expr start_of(lang::Expr batch, lang::Expr head, lang::Expr row) const;
    /// `width` features of the row that starts there.
    std::vector<lang::Expr> load(lang::Expr start, lang::Expr feature) const;
    lang::Expr at(lang::Expr start, lang::Expr feature) const;

    lang::Array array;
    int width = 1;

private:
    std::vector<lang::Expr> strides_;
    lang::Expr offset_;
};

/// A group's share of the work: so many rows of one head. Positions along the rows are int32.
struct HeadBlock {
    /// With the last rows first, since causal attention has the most to do for those queries.
    /// `abreast` heads go through their rows together: 1, which suits the caches, or all.
    HeadBlock(const Bindings& bound, const Dim& heads, const Dim& rows, int block_rows,
              const Dim& abreast = 1);

    lang::Expr number = 0;  // among all the batches' heads
    lang::Expr batch = 0;
    lang::Expr head = 0;
    lang::Expr first_row = 0;
};

class Scores {
public:
    Scores(const Routine& routine, const Bindings& bound, const graph::Attention& attention);

    /// A query's product with a key, scaled and masked, in multiples of 1 / `unit`, which is 1 if
    /// a mask is added. Either may be past the end.
    lang::Expr of(lang::Expr product, lang::Expr batch, lang::Expr head, lang::Expr query,
                  lang::Expr key, double unit = 1) const;

    bool adds_mask() const { return mask_ && mask_->array.dtype() != bool_; }

    /// One past the last key that this query can see, and the first query that can see this key.
    lang::Expr end_of_keys(lang::Expr query) const;
    lang::Expr first_query(lang::Expr key) const;

    lang::Expr queries;
    lang::Expr keys;

private:
    graph::Attention attention_;
    std::optional<Heads> mask_;
};

/// What is taken off a row's scores: their peak so far, unless they are all hidden.
inline lang::Expr offset_for(lang::Expr peak) { return select(peak == hidden_score, 0, peak); }

/// Stores a query's offset and factor for the pullback, and returns the factor, by which its sum of
/// values is multiplied. With no key to see, that sum and all its weights are zeros.
lang::Expr finish_softmax(lang::Expr peak, lang::Expr total, const lang::Array& pairs,
                          lang::Expr row, lang::Expr stores);

/// Launches the forward kernel for tensor cores, if they can take these operands.
bool try_tensor_cores(const Routine& routine, const graph::Attention& attention,
                      RoutineKernel kernel);

}  // namespace fusile::schedule
