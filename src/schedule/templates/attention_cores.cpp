// Flash attention on tensor cores. Sums have the layout of a left operand, so the softmax weights
// never leave their registers. The product with the values lags one block behind that with the
// keys, and so runs while the next weights are computed.
//
// With too few queries to fill the device, the longest loop over keys sets the time. Two warpgroups
// then take alternate blocks of keys for the same queries, and merge their results at the end.

#include <numbers>

#include "kernel/dsl/blocks.hpp"
#include "schedule/templates/core_tiles.hpp"

namespace fusile::schedule {
namespace {

using lang::Accumulator;
using lang::Expr;

/// One of the two counts of warpgroups is 1.
struct ForwardTiling {
    int for_queries;
    int for_keys;
    int block_keys;  // of one warpgroup

    int block_rows() const { return for_queries * ir::warpgroup_rows; }
    int step() const { return for_keys * block_keys; }
};

class ForwardWriter {
public:
    ForwardWriter(const TemplateOp& op, const graph::Attention& attention, const Bindings& bound,
                  ForwardTiling tiling)
        : bound_(bound),
          tiling_(tiling),
          sizes_(op),
          q_(op, bound, 0),
          k_(op, bound, 1),
          v_(op, bound, 2),
          scores_(op, bound, attention),
          block_(bound, sizes_.heads, sizes_.queries, tiling.block_rows(),
                 {.interleaved_heads = tiling.for_keys > 1 ? sizes_.batches * sizes_.heads : 1}),
          products_(op.target().features) {}

    void write() const {
        const lang::LeftOperand queries =
            HeadRows{q_, block_.batch, block_.head, scores_.queries, features_}.as_left_operand(
                block_.first_row, tiling_.for_queries, products_.can_keep_operands());
        const Expr zero = lang::constant(0, int32);
        const auto start_scores = [&](Expr first) {
            await_copies();
            lang::when(first + step_ < end_, [&] { fetch(k_, keys_, first + step_); });
            fetch(v_, values_, first);
            lang::commit_copies();
            products_.set_to_dot_products(weights_, queries, own_part(keys_, first), features_);
        };
        fetch(k_, keys_, zero);
        lang::commit_copies();
        sums_.clear();
        start_scores(zero);
        products_.wait(weights_);
        weigh(zero);
        // The wait is at the top of the loop, since anywhere else ptxas moves it before the
        // softmax.
        lang::loop(step_, end_, step_, [&](Expr first) {
            std::vector<Expr> words = rescale_and_round();
            start_scores(first);
            products_.add_product(sums_, std::move(words), own_part(values_, first - step_));
            products_.wait(weights_, 1);
            weigh(first);
        });
        std::vector<Expr> words = rescale_and_round();
        await_copies();
        products_.add_product(sums_, std::move(words), own_part(values_, maximum(end_ - 1, 0)));
        products_.wait(sums_);
        if (tiling_.for_keys > 1) merge_warpgroups();
        for (int half = 0; half < 2; ++half) store(half);
    }

private:
    /// Consecutive steps use alternate tiles.
    lang::TileRows tile_with(const lang::SharedTiles& tiles, Expr key) const {
        return tiles[key / step_ & 1];
    }
    lang::TileRows own_part(const lang::SharedTiles& tiles, Expr key) const {
        return tile_with(tiles, key).from_row(key_warpgroup_ * tiling_.block_keys);
    }

    void fetch(const Heads& operand, const lang::SharedTiles& tiles, Expr first) const {
        HeadRows{operand, block_.batch, key_head_, scores_.keys, features_}.fetch(
            tile_with(tiles, first), first);
    }

    Expr exponential(Expr gap) const {
        return lang::apply_op(ir::Op::exp2,
                              {gap * (scores_.deferred_scale() * std::numbers::log2e)});
    }

    /// Brings the sums to the latest running max, and gives the weights as a left operand.
    std::vector<Expr> rescale_and_round() const {
        products_.wait(sums_);
        for (int i = 0; i < sums_.size(); ++i)
            sums_.set(i, sums_[i] * decays_[Accumulator::half_of(i)].get());
        return weights_.rounded(dtype_);
    }

    /// Turns the dot products into softmax weights.
    void weigh(Expr first_of_step) const {
        const Expr first = first_of_step + key_warpgroup_ * tiling_.block_keys;
        const auto query = [&](int i) { return top_ + Accumulator::row(Accumulator::half_of(i)); };
        const auto key = [&](int i) { return first + Accumulator::column(i); };
        for (int i = 0; i < weights_.size(); ++i)
            weights_.set(i, scores_.before_deferred_scale(
                                weights_[i], {block_.batch, block_.head, query(i), key(i)}));
        lang::when(first + tiling_.block_keys > scores_.end_of_keys(top_), [&] {
            for (int i = 0; i < weights_.size(); ++i)
                weights_.set(
                    i, select(key(i) < scores_.end_of_keys(query(i)), weights_[i], masked_score));
        });
        for (int half = 0; half < 2; ++half) weigh_row(half);
    }

    void weigh_row(int half) const {
        const auto for_each_column = [&](const auto& visit) {
            for (int i = 2 * half; i < weights_.size(); i += 4) visit(i), visit(i + 1);
        };
        Expr running_max = running_maxes_[half].get();
        for_each_column([&](int i) { running_max = maximum(running_max, weights_[i]); });
        for (const int bit : {1, 2})
            running_max = maximum(running_max, lang::shuffle_xor(running_max, bit));
        const Expr offset = offset_for(running_max);
        const Expr decay = exponential(running_maxes_[half].get() - offset);
        Expr total = totals_[half].get() * decay;
        for_each_column([&](int i) {
            weights_.set(i, exponential(weights_[i] - offset));
            total = total + weights_[i];
        });
        running_maxes_[half].set(running_max);
        totals_[half].set(total);
        decays_[half].set(decay);
    }

    /// Adds the second warpgroup's sums to those of the first.
    void merge_warpgroups() const {
        std::vector<Expr> own;
        for (int i = 0; i < sums_.size(); ++i) own.push_back(sums_[i]);
        for (int half = 0; half < 2; ++half)
            own.insert(own.end(), {running_maxes_[half].get(), totals_[half].get()});
        const lang::Array passed =
            lang::shared_array(float32, std::ssize(own) * ir::warpgroup_size);
        const auto place = [&](int i) {
            return lang::local_id(int32) % ir::warpgroup_size + i * ir::warpgroup_size;
        };
        for (int i = 0; i < std::ssize(own); ++i)
            passed.store(place(i), own[i], key_warpgroup_ == 1);
        lang::barrier();
        for (int half = 0; half < 2; ++half) {
            const int at_max = sums_.size() + 2 * half;
            const Expr other_max = passed.load(place(at_max));
            const Expr running_max = maximum(own[at_max], other_max);
            const auto merged = [&, own_decay = exponential(own[at_max] - offset_for(running_max)),
                                 other_decay =
                                     exponential(other_max - offset_for(running_max))](int i) {
                return own[i] * own_decay + passed.load(place(i)) * other_decay;
            };
            totals_[half].set(merged(at_max + 1));
            running_maxes_[half].set(running_max);
            for (int i = 0; i < sums_.size(); ++i) {
                if (Accumulator::half_of(i) == half) sums_.set(i, merged(i));
            }
        }
    }

    void store(int half) const {
        Expr total = totals_[half].get();
        for (const int bit : {1, 2}) total = total + lang::shuffle_xor(total, bit);
        const Expr query = top_ + Accumulator::row(half);
        const Expr exists = query < scores_.queries && key_warpgroup_ == 0;
        const Expr row = scores_.result_row(block_, query);
        const Expr factor =
            scores_.finish_softmax(running_maxes_[half].get() * scores_.deferred_scale(), total,
                                   bound_.writes[1], row, exists && Accumulator::column(0) == 0);
        store_half(sums_, half, factor, bound_.writes[0], row, exists);
    }

    static std::array<lang::Variable, 2> for_both_rows(double initial) {
        return {lang::Variable(lang::constant(initial, float32)),
                lang::Variable(lang::constant(initial, float32))};
    }

    const Bindings& bound_;
    ForwardTiling tiling_;
    AttentionSizes sizes_;
    Heads q_;
    Heads k_;
    Heads v_;
    Scores scores_;
    HeadBlock block_;
    lang::TileProducts products_;
    int features_ = static_cast<int>(sizes_.features);
    int step_ = tiling_.step();
    DType dtype_ = q_.array.dtype();
    Expr key_head_ =
        bound_.arguments.divisor(sizes_.heads / sizes_.key_heads).quotient(block_.head);
    Expr top_ = block_.first_row + warpgroup_among(tiling_.for_queries) * ir::warpgroup_rows;
    Expr key_warpgroup_ = warpgroup_among(tiling_.for_keys);
    Expr end_ = scores_.end_of_keys(block_.first_row + (tiling_.block_rows() - 1));
    lang::SharedTiles keys_{dtype_, step_, features_, 2};
    lang::SharedTiles values_{dtype_, step_, features_, 2};
    Accumulator weights_{tiling_.block_keys};
    Accumulator sums_{features_};
    std::array<lang::Variable, 2> running_maxes_ = for_both_rows(masked_score);
    std::array<lang::Variable, 2> decays_ = for_both_rows(0);  // that the sums have yet to get
    std::array<lang::Variable, 2> totals_ = for_both_rows(0);  // of this thread's columns alone
};

ForwardTiling choose_tiling(const AttentionSizes& sizes, const Target& target) {
    constexpr int rows = ir::warpgroup_rows;
    const Estimate warpgroups(sizes.batches * sizes.heads * ceil_div(sizes.queries, rows));
    const bool is_long = Estimate(sizes.keys) > 2 * rows;
    const std::int64_t bytes_to_split =
        9 * lang::SharedTiles::bytes(rows, static_cast<int>(sizes.features)) +
        (sizes.features / 2 + 4) * ir::warpgroup_size * bytes_of(float32);
    if (warpgroups < 2 * target.compute_units)
        return {1, is_long && bytes_to_split <= target.max_user_shared_bytes ? 2 : 1, rows};
    // Wide heads are limited by the traffic from the cache, which larger blocks halve. Only wgmma
    // leaves the registers for them.
    const bool gains_from_size = target.features.warpgroup_products && is_long &&
                                 sizes.features > rows && Estimate(sizes.queries) > rows &&
                                 warpgroups >= 4 * target.compute_units;
    return gains_from_size ? ForwardTiling{2, 1, 2 * rows} : ForwardTiling{1, 1, rows};
}

}  // namespace

bool try_tensor_cores(const TemplateOp& op, const graph::Attention& attention,
                      const TemplateKernel& kernel) {
    if (!suits_tensor_cores(op, {0, 1, 2})) return false;
    const AttentionSizes sizes(op);
    const ForwardTiling tiling = choose_tiling(sizes, op.target());
    op.launch(
        on_tensor_cores(kernel, sizes.batches * sizes.heads, sizes.queries, tiling.block_rows(),
                        tiling.step(), tiling.for_queries * tiling.for_keys),
        [&](const Bindings& bound) { ForwardWriter(op, attention, bound, tiling).write(); });
    return true;
}

}  // namespace fusile::schedule
