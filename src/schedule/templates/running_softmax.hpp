// What a warpgroup keeps of its 64 queries while it goes through the keys. Sums have the layout of
// a left operand, so the softmax weights never leave their registers.
#pragma once

#include "kernel/dsl/tile_products.hpp"
#include "schedule/templates/scores.hpp"

namespace fusile::schedule {

class RunningSoftmax {
public:
    RunningSoftmax(const Scores& scores, const HeadBlock& block, lang::Expr first_query,
                   int block_keys, int features);

    /// Turns `weights`, which hold the dot products with a block of keys, into softmax weights.
    void weigh(lang::Expr first_key) const;
    /// Brings the sums to the latest running max, and gives the weights as a left operand.
    std::vector<lang::Expr> rescale_and_round(DType dtype) const;
    /// Adds the second warpgroup's sums, over other keys, to those of the first.
    void merge_warpgroups() const;
    void store(const Bindings& bound, lang::Expr enabled) const;

    lang::Accumulator weights;
    lang::Accumulator sums;

private:
    using ForBothRows = std::array<lang::Variable, 2>;

    lang::Expr exponential(lang::Expr gap) const;
    void weigh_row(int half) const;

    const Scores& scores_;
    const HeadBlock& block_;
    lang::Expr first_query_;
    ForBothRows running_maxes_;
    ForBothRows decays_;  // that the sums have yet to get
    ForBothRows totals_;  // of this thread's columns alone
};

}  // namespace fusile::schedule
