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

struct BackwardTiling {
    int warpgroups;
    int block_columns;
    /// Whether a warpgroup keeps its own rows in registers, and not in shared memory.
    bool keeps_rows;

    int block_rows() const { return warpgroups * ir::warpgroup_rows; }
};

class BackwardWriter {
public:
    BackwardWriter(const TemplateOp& op, const graph::Attention& attention, const Bindings& bound,
                   BackwardTiling tiling, bool owns_keys)
        : attention_(attention),
          bound_(bound),
          tiling_(tiling),
          sizes_(op),
          q_(op, bound, 0),
          k_(op, bound, 1),
          v_(op, bound, 2),
          given_(op, bound, attention.cotangent_operand()),
          triples_(op, bound, attention.cotangent_operand() + 1),
          scores_(op, bound, attention),
          block_(bound, owns_keys ? sizes_.key_heads : sizes_.heads,
                 owns_keys ? sizes_.keys : sizes_.queries, tiling.block_rows(),
                 {.starts_at_end = !owns_keys}),
          products_(op.target().features) {}

    void write_for_queries() const {
        const lang::LeftOperand queries = own_rows(q_, scores_.queries);
        const lang::LeftOperand cotangents = own_rows(given_, scores_.queries);
        const auto query = [&](int half) { return top_ + Accumulator::row(half); };
        const std::array statistics = {load_statistics(block_.head, query(0)),
                                       load_statistics(block_.head, query(1))};
        const Accumulator sums(features_);
        sums.clear();

        const Expr key_head = sharing_.quotient(block_.head);
        const Expr end = scores_.end_of_keys(block_.first_row + (tiling_.block_rows() - 1));
        const Expr blocks = (end + (columns_ - 1)) / columns_;
        fetch(k_, v_, key_head, scores_.keys, zero_, zero_);
        lang::loop(0, blocks, 1, [&](Expr block) {
            const Expr first = block * columns_;
            await_copies();
            lang::when(block + 1 < blocks, [&] {
                fetch(k_, v_, key_head, scores_.keys, first + columns_, block + 1);
            });
            differentiate(
                queries, cotangents, block, first + columns_ > scores_.end_of_keys(top_),
                [&](int i) {
                    return Pair{block_.batch, block_.head, query(Accumulator::half_of(i)),
                                first + Accumulator::column(i)};
                },
                [&](int i, int which) { return statistics[Accumulator::half_of(i)][which]; });
            products_.add_product(sums, slopes_.rounded(dtype_), for_scores_[block & 1]);
            products_.wait(sums);
        });
        lang::wait_for_copies(0);
        store(sums, attention_.scale, bound_.writes[0], scores_.queries);
    }

    void write_for_keys() const {
        const lang::LeftOperand keys = own_rows(k_, scores_.keys);
        const lang::LeftOperand values = own_rows(v_, scores_.keys);
        const Accumulator key_sums(features_);
        const Accumulator value_sums(features_);
        key_sums.clear();
        value_sums.clear();

        // The blocks of all the heads that share these keys are one loop.
        const Expr start = scores_.first_query(block_.first_row);
        const Expr per_head = (scores_.queries - start + (columns_ - 1)) / columns_;
        const Expr blocks = per_head * cast(sharing_.size(), int32);
        const auto head_of = [&](Expr block) {
            return block_.head * sharing_.size() + cast(block / per_head, block_.head.dtype());
        };
        const auto first_of = [&](Expr block) { return start + block % per_head * columns_; };

        const lang::Array statistics = lang::shared_array(float32, 2 * statistic_count * columns_);
        const auto place = [&](Expr block, int which, Expr column) {
            return ((block & 1) * statistic_count + which) * columns_ + column;
        };
        const Expr local = lang::local_id(int32);
        const auto statistics_for = [&](Expr block) {
            const Expr last = minimum(block, blocks - 1);
            return load_statistics(head_of(last), first_of(last) + local % columns_);
        };
        const auto share = [&](Expr block, const Statistics& loaded) {
            for (int which = 0; which < statistic_count; ++which)
                statistics.store(place(block, which, local), loaded[which], local < columns_);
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
                top_ + ir::warpgroup_rows > scores_.end_of_keys(first) ||
                    first + columns_ > scores_.queries,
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
    /// A query's offset, the base-2 logarithm of its factor, and the mean of its weights' gradients.
    static constexpr int offset = 0, log_factor = 1, mean_weight_grad = 2, statistic_count = 3;
    using Statistics = std::array<Expr, statistic_count>;

    static void await_copies() {
        lang::wait_for_copies(0);
        lang::barrier();
    }

    Statistics load_statistics(Expr head, Expr query) const {
        const Expr start =
            triples_.start_of(block_.batch, head, minimum(query, scores_.queries - 1));
        const auto at = [&](int which) { return triples_.at(start, lang::constant(which, int32)); };
        return {at(offset), lang::apply_op(ir::Op::log2, {at(log_factor)}), at(mean_weight_grad)};
    }

    lang::LeftOperand own_rows(const Heads& operand, Expr length) const {
        const HeadRows rows{operand, block_.batch, block_.head, length, features_};
        if (tiling_.keeps_rows) return rows.load_words(top_);
        return rows.fetch_own(block_.first_row);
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
    BackwardTiling tiling_;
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
    int columns_ = tiling_.block_columns;
    DType dtype_ = q_.array.dtype();
    Divisor sharing_ = bound_.arguments.divisor(sizes_.heads / sizes_.key_heads);
    Expr zero_ = lang::constant(0, int32);
    Expr top_ = block_.first_row + warpgroup_number() * ir::warpgroup_rows;
    // The other side's rows: keys and values, or else queries and cotangents.
    lang::SharedTiles for_scores_{dtype_, columns_, features_, 2};
    lang::SharedTiles for_slopes_{dtype_, columns_, features_, 2};
    Accumulator weights_{columns_};
    Accumulator slopes_{columns_};
};

BackwardTiling choose_tiling(const AttentionSizes& sizes, const Target& target, bool owns_keys) {
    constexpr int rows = ir::warpgroup_rows;
    const int features = static_cast<int>(sizes.features);
    const Dim& own = owns_keys ? sizes.keys : sizes.queries;
    const Estimate warpgroups(sizes.batches * (owns_keys ? sizes.key_heads : sizes.heads) *
                              ceil_div(own, rows));
    // The keys have two sets of sums, which leave no registers for wide rows.
    const bool keeps_rows = !owns_keys || features <= ir::panel_columns;
    const bool has_room =
        keeps_rows || 9 * lang::SharedTiles::bytes(rows, features) <= target.max_user_shared_bytes;
    const bool has_work = Estimate(own) > rows && warpgroups >= 2 * target.compute_units;
    return {has_room && has_work ? 2 : 1, rows, keeps_rows};
}

}  // namespace

bool try_tensor_cores_for_vjp(const TemplateOp& op, const graph::Attention& attention,
                              const TemplateKernel& for_queries, const TemplateKernel& for_keys) {
    if (!suits_tensor_cores(op, {0, 1, 2, attention.cotangent_operand()})) return false;
    const AttentionSizes sizes(op);
    for (const bool owns_keys : {false, true}) {
        BackwardTiling tiling = choose_tiling(sizes, op.target(), owns_keys);
        if (const char* t = getenv(owns_keys ? "TUNE_K" : "TUNE_Q")) { int k; sscanf(t, "%d,%d,%d", &tiling.warpgroups, &tiling.block_columns, &k); tiling.keeps_rows = k; } //TUNE
        op.launch(on_tensor_cores(owns_keys ? for_keys : for_queries,
                                  sizes.batches * (owns_keys ? sizes.key_heads : sizes.heads),
                                  owns_keys ? sizes.keys : sizes.queries, tiling.block_rows(),
                                  tiling.block_columns, tiling.warpgroups),
                  [&](const Bindings& bound) {
                      const BackwardWriter writer(op, attention, bound, tiling, owns_keys);
                      owns_keys ? writer.write_for_keys() : writer.write_for_queries();
                  });
    }
    return true;
}

}  // namespace fusile::schedule
