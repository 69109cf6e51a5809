#include "schedule/templates/running_softmax.hpp"

#include <numbers>

#include "schedule/templates/core_tiles.hpp"

namespace fusile::schedule {
namespace {

using lang::Accumulator;
using lang::Expr;

std::array<lang::Variable, 2> for_both_rows(double initial) {
    return {lang::Variable(lang::constant(initial, float32)),
            lang::Variable(lang::constant(initial, float32))};
}

}  // namespace

RunningSoftmax::RunningSoftmax(const Scores& scores, const HeadBlock& block, Expr first_query,
                               int block_keys, int features)
    : weights(block_keys),
      sums(features),
      scores_(scores),
      block_(block),
      first_query_(first_query),
      running_maxes_(for_both_rows(masked_score)),
      decays_(for_both_rows(0)),
      totals_(for_both_rows(0)) {
    sums.clear();
}

Expr RunningSoftmax::exponential(Expr gap) const {
    return lang::apply_op(ir::Op::exp2, {gap * (scores_.deferred_scale() * std::numbers::log2e)});
}

std::vector<Expr> RunningSoftmax::rescale_and_round(DType dtype) const {
    for (int i = 0; i < sums.size(); ++i)
        sums.set(i, sums[i] * decays_[Accumulator::half_of(i)].get());
    return weights.rounded(dtype);
}

void RunningSoftmax::weigh(Expr first_key) const {
    const auto query = [&](int i) {
        return first_query_ + Accumulator::row(Accumulator::half_of(i));
    };
    const auto key = [&](int i) { return first_key + Accumulator::column(i); };
    for (int i = 0; i < weights.size(); ++i)
        weights.set(i, scores_.before_deferred_scale(
                           weights[i], {block_.batch, block_.head, query(i), key(i)}));
    lang::when(first_key + 2 * weights.size() > scores_.end_of_keys(first_query_), [&] {
        for (int i = 0; i < weights.size(); ++i)
            weights.set(i,
                        select(key(i) < scores_.end_of_keys(query(i)), weights[i], masked_score));
    });
    for (int half = 0; half < 2; ++half) weigh_row(half);
}

void RunningSoftmax::weigh_row(int half) const {
    const auto for_each_column = [&](const auto& visit) {
        for (int i = 2 * half; i < weights.size(); i += 4) visit(i), visit(i + 1);
    };
    Expr running_max = running_maxes_[half].get();
    for_each_column([&](int i) { running_max = maximum(running_max, weights[i]); });
    for (const int bit : {1, 2})
        running_max = maximum(running_max, lang::shuffle_xor(running_max, bit));
    const Expr offset = offset_for(running_max);
    const Expr decay = exponential(running_maxes_[half].get() - offset);
    Expr total = totals_[half].get() * decay;
    for_each_column([&](int i) {
        weights.set(i, exponential(weights[i] - offset));
        total = total + weights[i];
    });
    running_maxes_[half].set(running_max);
    totals_[half].set(total);
    decays_[half].set(decay);
}

void RunningSoftmax::merge_warpgroups() const {
    std::vector<Expr> own;
    for (int i = 0; i < sums.size(); ++i) own.push_back(sums[i]);
    for (int half = 0; half < 2; ++half)
        own.insert(own.end(), {running_maxes_[half].get(), totals_[half].get()});
    const lang::Array passed = lang::shared_array(float32, std::ssize(own) * ir::warpgroup_size);
    const auto place = [&](int i) {
        return lang::local_id(int32) % ir::warpgroup_size + i * ir::warpgroup_size;
    };
    for (int i = 0; i < std::ssize(own); ++i)
        passed.store(place(i), own[i], lang::warpgroup_id() == 1);
    lang::barrier();
    for (int half = 0; half < 2; ++half) {
        const int at_max = sums.size() + 2 * half;
        const Expr other_max = passed.load(place(at_max));
        const Expr running_max = maximum(own[at_max], other_max);
        const auto merged = [&, own_decay = exponential(own[at_max] - offset_for(running_max)),
                             other_decay =
                                 exponential(other_max - offset_for(running_max))](int i) {
            return own[i] * own_decay + passed.load(place(i)) * other_decay;
        };
        totals_[half].set(merged(at_max + 1));
        running_maxes_[half].set(running_max);
        for (int i = 0; i < sums.size(); ++i) {
            if (Accumulator::half_of(i) == half) sums.set(i, merged(i));
        }
    }
}

void RunningSoftmax::store(const Bindings& bound, Expr enabled) const {
    for (int half = 0; half < 2; ++half) {
        Expr total = totals_[half].get();
        for (const int bit : {1, 2}) total = total + lang::shuffle_xor(total, bit);
        const Expr query = first_query_ + Accumulator::row(half);
        const Expr exists = query < scores_.queries && enabled;
        const Expr row = scores_.result_row(block_, query);
        const Expr factor =
            scores_.finish_softmax(running_maxes_[half].get() * scores_.deferred_scale(), total,
                                   bound.writes[1], row, exists && Accumulator::column(0) == 0);
        store_half(sums, half, factor, bound.writes[0], row, exists);
    }
}

}  // namespace fusile::schedule
