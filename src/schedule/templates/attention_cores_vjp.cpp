// The VJP of flash attention on tensor cores. One kernel owns queries and one owns keys, and each
// computes the scores again, so that no atomics are needed and the bits repeat. The kernel for the
// keys has all its scores transposed.

#include <numbers>

#include "kernel/dsl/blocks.hpp"
#include "schedule/templates/core_tiles.hpp"

namespace fusile::schedule {
namespace {

using lang::Accumulator;
using lang::Expr;

// Groups of one warpgroup drift apart, and so keep the tensor cores busier than larger ones do.
constexpr int block_side = ir::warpgroup_rows;

class BackwardWriter {
public:
    BackwardWriter(const TemplateOp& op, const graph::Attention& attention, const Bindings& bound,
                   bool owns_keys)
        : attention_(attention),
          bound_(bound),
          sizes_(op),
          q_(op, bound, 0),
          k_(op, bound, 1),
          v_(op, bound, 2),
          given_(op, bound, attention.cotangent_operand()),
          triples_(op, bound, attention.cotangent_operand() + 1),
          scores_(op, bound, attention),
          block_(bound, owns_keys ? sizes_.key_heads : sizes_.heads,
                 owns_keys ? sizes_.keys : sizes_.queries, block_side,
                 {.starts_at_end = !owns_keys}),
          products_(op.target().features) {}

    void write_for_queries() const {
        const lang::LeftOperand queries = own_rows(q_, scores_.queries, 1);
        const lang::LeftOperand cotangents = own_rows(given_, scores_.queries, 1);
        const auto query = [&](int half) { return top_ + Accumulator::row(half); };
        const std::array statistics = {load_statistics(block_.head, query(0)),
                                       load_statistics(block_.head, query(1))};
        const Accumulator sums(features_);
        sums.clear();

        const Expr key_head = sharing_.quotient(block_.head);
        const RowRange seen = scores_.keys_of(block_, block_side, block_side);
        const Expr blocks = (seen.end + (block_side - 1)) / block_side;
        fetch(k_, v_, key_head, scores_.keys, seen.begin, seen.begin / block_side);
        lang::loop(seen.begin / block_side, blocks, 1, [&](Expr block) {
            const Expr first = block * block_side;
            await_copies();
            lang::when(block + 1 < blocks, [&] {
                fetch(k_, v_, key_head, scores_.keys, first + block_side, block + 1);
            });
            differentiate(
                queries, cotangents, block, first + block_side > scores_.end_of_keys(top_),
                [&](int i) {
                    return Pair{block_.batch, block_.head, query(Accumulator::half_of(i)),
                                first + Accumulator::column(i)};
                },
                [&](int i, int which) { return statistics[Accumulator::half_of(i)][which]; });
            products_.add_product(sums, slopes_.rounded(dtype_), for_scores_[block & 1]);
            products_.wait(sums);
        });
        store(sums, attention_.scale, bound_.writes[0], scores_.queries);
    }

    void write_for_keys() const {
        const lang::LeftOperand keys = own_rows(k_, scores_.keys, 2);
        const lang::LeftOperand values = own_rows(v_, scores_.keys, 2);
        const Accumulator key_sums(features_);
        const Accumulator value_sums(features_);
        key_sums.clear();
        value_sums.clear();

        // The blocks of all the heads that share these keys are one loop.
        const RowRange seeing = scores_.queries_of(block_, block_side);
        const Expr start = seeing.begin;
        const Expr per_head = (seeing.end - start + (block_side - 1)) / block_side;
        const Expr blocks = per_head * cast(sharing_.size(), int32);
        const auto head_of = [&](Expr block) {
            return block_.head * sharing_.size() + cast(block / per_head, block_.head.dtype());
        };
        const auto first_of = [&](Expr block) { return start + block % per_head * block_side; };

        const lang::Array statistics =
            lang::shared_array(float32, 2 * statistic_count * block_side);
        const auto place = [&](Expr block, int which, Expr column) {
            return ((block & 1) * statistic_count + which) * block_side + column;
        };
        const Expr local = lang::local_id(int32);
        const auto statistics_for = [&](Expr block) {
            const Expr last = minimum(block, blocks - 1);
            return load_statistics(head_of(last), first_of(last) + local % block_side);
        };
        const auto share = [&](Expr block, const Statistics& loaded) {
            for (int which = 0; which < statistic_count; ++which)
                statistics.store(place(block, which, local), loaded[which], local < block_side);
        };

        fetch(q_, given_, head_of(zero_), scores_.queries, start, zero_);
        share(zero_, statistics_for(zero_));
        lang::loop(0, blocks, 1, [&](Expr block) {
            const Expr first = first_of(block);
            const Expr next = block + 1;
            await_copies();
            lang::when(next < blocks, [&] {
                fetch(q_, given_, head_of(next), scores_.queries, first_of(next), next);
            });
            const Statistics next_statistics = statistics_for(next);
            differentiate(
                keys, values, block,
                top_ + block_side > scores_.end_of_keys(first) ||
                    first + block_side > scores_.queries,
                [&](int i) {
                    return Pair{block_.batch, head_of(block), first + Accumulator::column(i),
                                top_ + Accumulator::row(Accumulator::half_of(i))};
                },
                [&](int i, int which) {
                    return statistics.load_vector(
                        place(block, which, Accumulator::column(i - i % 2)), 2)[i % 2];
                });
            const std::vector<Expr> weight_words = weights_.rounded(dtype_);
            const std::vector<Expr> slope_words = slopes_.rounded(dtype_);
            products_.add_product(value_sums, weight_words, for_slopes_[block & 1]);
            products_.add_product(key_sums, slope_words, for_scores_[block & 1]);
            share(next, next_statistics);
            products_.wait(value_sums, 1);
            products_.wait(key_sums);
        });
        store(key_sums, attention_.scale, bound_.writes[0], scores_.keys);
        store(value_sums, 1, bound_.writes[1], scores_.keys);
    }

private:
    /// A query's offset, the base-2 logarithm of its factor, and the mean of its weights'
    /// gradients.
    static constexpr int offset = 0, log_factor = 1, mean_weight_grad = 2, statistic_count = 3;
    using Statistics = std::array<Expr, statistic_count>;

    Statistics load_statistics(Expr head, Expr query) const {
        const Expr start =
            triples_.start_of(block_.batch, head, minimum(query, scores_.queries - 1));
        const auto at = [&](int which) { return triples_.at(start, lang::constant(which, int32)); };
        return {at(offset), lang::apply_op(ir::Op::log2, {at(log_factor)}), at(mean_weight_grad)};
    }

    lang::LeftOperand own_rows(const Heads& operand, Expr length, int sets_of_sums) const {
        return HeadRows{operand, block_.batch, block_.head, length, features_}.as_left_operand(
            block_.first_row,
            products_.can_keep_operands() && sets_of_sums * features_ <= 2 * block_side);
    }

    void fetch(const Heads& for_scores, const Heads& for_slopes, Expr head, Expr length, Expr first,
               Expr block) const {
        HeadRows{for_scores, block_.batch, head, length, features_}.fetch(for_scores_[block & 1],
                                                                          first);
        HeadRows{for_slopes, block_.batch, head, length, features_}.fetch(for_slopes_[block & 1],
                                                                          first);
        lang::commit_copies();
    }

    /// Computes a block's softmax weights, and the gradients of its scores.
    void differentiate(const lang::LeftOperand& for_scores, const lang::LeftOperand& for_slopes,
                       Expr block, Expr is_at_edge, const std::function<Pair(int i)>& pair_of,
                       const std::function<Expr(int i, int which)>& statistic) const {
        products_.set_to_dot_products(weights_, for_scores, for_scores_[block & 1], features_);
        products_.set_to_dot_products(slopes_, for_slopes, for_slopes_[block & 1], features_);
        products_.wait(weights_, 1);
        for (int i = 0; i < weights_.size(); ++i)
            weights_.set(i, scores_.unmasked(weights_[i], pair_of(i)));
        lang::when(is_at_edge, [&] {
            for (int i = 0; i < weights_.size(); ++i)
                weights_.set(i, select(scores_.is_visible(pair_of(i)), weights_[i], masked_score));
        });
        for (int i = 0; i < weights_.size(); ++i) {
            const Expr gap = weights_[i] - statistic(i, offset);
            weights_.set(i, lang::apply_op(ir::Op::exp2, {fma(gap, std::numbers::log2e,
                                                              statistic(i, log_factor))}));
        }
        products_.wait(slopes_);
        for (int i = 0; i < slopes_.size(); ++i)
            slopes_.set(i, weights_[i] * (slopes_[i] - statistic(i, mean_weight_grad)));
    }

    void store(const Accumulator& sums, double factor, const lang::Array& result,
               Expr length) const {
        const DType index = block_.number.dtype();
        for (int half = 0; half < 2; ++half) {
            const Expr row = top_ + Accumulator::row(half);
            store_half(sums, half, factor, result,
                       block_.number * cast(length, index) + cast(row, index), row < length);
        }
    }

    const graph::Attention& attention_;
    const Bindings& bound_;
    AttentionSizes sizes_;
    Heads q_;
    Heads k_;
    Heads v_;
    Heads given_;  // the result's cotangent
    Heads triples_;
    Scores scores_;
    HeadBlock block_;
    lang::TileProducts products_;
    int features_ = static_cast<int>(sizes_.features);
    DType dtype_ = q_.array.dtype();
    Divisor sharing_ = bound_.arguments.divisor(sizes_.heads / sizes_.key_heads);
    Expr zero_ = lang::constant(0, int32);
    Expr top_ = block_.first_row;
    // The other side's rows: keys and values, or else queries and cotangents.
    lang::SharedTiles for_scores_{dtype_, block_side, features_, 2};
    lang::SharedTiles for_slopes_{dtype_, block_side, features_, 2};
    Accumulator weights_{block_side};
    Accumulator slopes_{block_side};
};

}  // namespace

bool try_tensor_cores_for_vjp(const TemplateOp& op, const graph::Attention& attention,
                              const TemplateKernel& for_queries, const TemplateKernel& for_keys) {
    if (!suits_tensor_cores(op, {0, 1, 2, attention.cotangent_operand()})) return false;
    const AttentionSizes sizes(op);
    for (const bool owns_keys : {false, true}) {
        op.launch(
            on_tensor_cores(owns_keys ? for_keys : for_queries,
                            sizes.batches * (owns_keys ? sizes.key_heads : sizes.heads),
                            owns_keys ? sizes.keys : sizes.queries, block_side, block_side, 1),
            [&](const Bindings& bound) {
                const BackwardWriter writer(op, attention, bound, owns_keys);
                owns_keys ? writer.write_for_keys() : writer.write_for_queries();
            });
    }
    return true;
}

}  // namespace fusile::schedule
