// Flash attention on tensor cores. A warp keeps its queries and their sums in registers, while the
// group copies the next block of keys and values to shared memory.
//
// In each 16 x 8 accumulator fragment, a lane holds two neighbouring columns of two rows that are 8
// apart. Two such fragments side by side have the layout of a left operand, so the softmax weights
// never leave their registers.
//
// With too few queries to fill the device, the longest loop over keys sets the time. Two warpgroups
// then take alternate blocks of keys for the same queries, and merge their results at the end.

#include <numbers>

#include "kernel/dsl/blocks.hpp"
#include "loops/lower/shared_buffer.hpp"
#include "schedule/templates/scores.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;
using Words = std::vector<Expr>;
using Variables = std::vector<lang::Variable>;

constexpr int side = 16;
constexpr int warp_size = 32;
constexpr int warps = 4;  // in a warpgroup
constexpr int warpgroup_size = warps * warp_size;
constexpr int block_keys = 64;
// The elements in one asynchronous copy. Rows are also padded by this much, to avoid bank
// conflicts.
constexpr int copied_at_once = 8;
constexpr int max_core_features = 128;

/// Where a lane's `i`th sum lies in a strip of 16 rows, apart from the lane's own offsets.
constexpr int half_of(int i) { return i / 2 % 2; }
constexpr int column_of(int i) { return i / 4 * 8 + i % 2; }

Variables variables(int count, double initial) {
    const Words values(count, lang::constant(initial, float32));
    return {values.begin(), values.end()};
}

class CoresWriter {
public:
    CoresWriter(const TemplateOp& op, const graph::Attention& attention, const Bindings& bound,
                int strips, int warpgroups)
        : attention_(attention),
          bound_(bound),
          sizes_(op),
          features_(static_cast<int>(sizes_.features)),
          warpgroups_(warpgroups),
          q_(op, bound, 0),
          k_(op, bound, 1),
          v_(op, bound, 2),
          scores_(op, bound, attention),
          block_(bound, sizes_.heads, sizes_.queries, strips * warps * side,
                 warpgroups > 1 ? sizes_.batches * sizes_.heads : 1),
          key_head_(bound.arguments.divisor(sizes_.heads / sizes_.key_heads).quotient(block_.head)),
          dtype_(q_.array.dtype()),
          keys_(lang::shared_array(dtype_, 2 * step() * pitch())),
          values_(lang::shared_array(dtype_, 2 * step() * pitch())) {
        for (int strip = 0; strip < strips; ++strip) {
            const Expr top =
                block_.first_row + (thread_ / warp_size * strips + strip) * side + lane_ / 4;
            strips_.push_back({{top, top + 8},
                               load_queries(top),
                               variables(features_ / 2, 0),
                               variables(2, masked_score),
                               variables(2, 0)});
        }
    }

    void write() const {
        const int block_rows = static_cast<int>(strips_.size()) * warps * side;
        const Expr end = scores_.end_of_keys(block_.first_row + (block_rows - 1));
        fetch(lang::constant(0, int32), end);
        lang::loop(0, end, step(), [&](Expr fetched) {
            lang::wait_for_copies(0);
            lang::barrier();
            fetch(fetched + step(), end);
            const Expr first = fetched + warpgroup_ * block_keys;
            std::vector<Words> weights = multiply_by_keys(first);
            for (std::size_t i = 0; i < strips_.size(); ++i) weigh(strips_[i], weights[i], first);
            add_values(weights, first);
        });
        for (const Strip& strip : strips_) {
            if (warpgroups_ > 1) merge_warpgroups(strip);
            store(strip);
        }
    }

    static std::int64_t shared_bytes_of_two_warpgroups(std::int64_t features) {
        return 8 * block_keys * (features + copied_at_once) * bytes_of(float16) +
               (features / 2 + 4) * warpgroup_size * bytes_of(float32);
    }

private:
    /// A strip of 16 queries, of which each lane holds two rows.
    struct Strip {
        Words rows;
        Words queries;
        Variables sums;
        Variables running_maxes;  // of the scores, scaled by `unit()`
        Variables totals;         // of this lane's columns alone
    };

    int step() const { return warpgroups_ * block_keys; }
    int pitch() const { return features_ + copied_at_once; }
    Expr lane_column() const { return lane_ % 4 * 2; }
    /// The shared arrays are double-buffered: consecutive steps use alternate halves.
    Expr place(Expr first_key, Expr key, Expr feature) const {
        return ((first_key & (2 * step() - 1)) + key) * pitch() + feature;
    }

    Words load_queries(Expr top) const {
        Words words;
        for (int i = 0; i < features_ / 2; i += 2) {
            const Expr start = q_.start_of(block_.batch, block_.head,
                                           minimum(top + 8 * half_of(i), scores_.queries - 1));
            const Words pair =
                q_.array.load_vector(start + cast(lane_column() + column_of(i), start.dtype()), 2);
            words.push_back(lang::pair_in_word(pair[0], pair[1]));
        }
        return words;
    }

    void fetch(Expr first, Expr end) const {
        const int pieces = features_ / copied_at_once;
        lang::when(first < end, [&] {
            for (int done = 0; done < step() * pieces; done += warpgroups_ * warpgroup_size) {
                const Expr key = (local_ + done) / pieces;
                const Expr feature = (local_ + done) % pieces * copied_at_once;
                for (const auto& [shared, source] :
                     {std::pair(keys_, k_), std::pair(values_, v_)}) {
                    const Expr start = source.start_of(block_.batch, key_head_, first + key);
                    lang::copy_async(shared, place(first, key, feature), source.array,
                                     start + cast(feature, start.dtype()),
                                     first + key < scores_.keys);
                }
            }
        });
        lang::commit_copies();
    }

    /// Adds the product of two 16 x 16 operands to the eight accumulators at `sums`.
    void multiply(std::span<const Expr> left, std::span<const Expr> right,
                  Words::iterator sums) const {
        for (int half = 0; half < 2; ++half, sums += 4)
            std::ranges::copy(
                lang::multiply_blocks(dtype_, left, right.subspan(2 * half, 2), {sums, 4}), sums);
    }

    std::vector<Words> multiply_by_keys(Expr first) const {
        std::vector products(strips_.size(), Words(block_keys / 2, lang::constant(0, float32)));
        for (int feature = 0; feature < features_; feature += side) {
            for (int key = 0; key < block_keys; key += side) {
                const Words right =
                    lang::load_blocks(keys_,
                                      place(first, lane_ % 8 + lane_ / side * 8, lane_ & 8) +
                                          (key * pitch() + feature),
                                      false);
                for (std::size_t i = 0; i < strips_.size(); ++i)
                    multiply(std::span(strips_[i].queries).subspan(feature / 4, 4), right,
                             products[i].begin() + key / 2);
            }
        }
        return products;
    }

    /// Scores are scaled by log2(e), so that exp2 needs no further multiplication. They stay
    /// unscaled if a mask is added, since it can be so large that they must round exactly as they
    /// do in the VJP.
    double unit() const { return scores_.adds_mask() ? 1 : std::numbers::log2e; }
    Expr exponential(Expr gap) const {
        return lang::apply_op(ir::Op::exp2,
                              {scores_.adds_mask() ? gap * std::numbers::log2e : gap});
    }

    /// Turns a strip's dot products into softmax weights, and rescales its sums to the new running
    /// max.
    void weigh(const Strip& strip, Words& products, Expr first) const {
        const Variables scores(products.begin(), products.end());
        const auto set_scores = [&](const auto& score_of) {
            for (int i = 0; i < std::ssize(scores); ++i) scores[i].set(score_of(i));
        };
        lang::when(
            attention_.has_mask ? Expr(true).as(bool_)
                                : first + block_keys > scores_.end_of_keys(block_.first_row),
            [&] {
                set_scores([&](int i) {
                    return scores_.of(products[i], block_.batch, block_.head,
                                      strip.rows[half_of(i)], first + lane_column() + column_of(i),
                                      unit());
                });
            },
            [&] { set_scores([&](int i) { return scores_.scaled(products[i], unit()); }); });

        for (int half = 0; half < 2; ++half) {
            Expr running_max = strip.running_maxes[half].get();
            for (int i = 0; i < std::ssize(scores); ++i)
                running_max =
                    half_of(i) == half ? maximum(running_max, scores[i].get()) : running_max;
            for (const int bit : {1, 2})
                running_max = maximum(running_max, lang::shuffle_xor(running_max, bit));
            const Expr decay =
                exponential(strip.running_maxes[half].get() - offset_for(running_max));
            Expr total = strip.totals[half].get() * decay;
            for (int i = 0; i < std::ssize(scores); ++i) {
                if (half_of(i) != half) continue;
                products[i] = exponential(scores[i].get() - offset_for(running_max));
                total = total + products[i];
            }
            for (int i = 0; i < std::ssize(strip.sums); ++i) {
                if (half_of(i) == half) strip.sums[i].set(strip.sums[i].get() * decay);
            }
            strip.running_maxes[half].set(running_max);
            strip.totals[half].set(total);
        }
    }

    void add_values(const std::vector<Words>& weights, Expr first) const {
        std::vector<Words> sums;
        for (const Strip& strip : strips_) sums.push_back(values_of(strip.sums));
        for (int key = 0; key < block_keys; key += side) {
            std::vector<Words> lefts(strips_.size());
            for (std::size_t i = 0; i < strips_.size(); ++i) {
                for (int j = key / 2; j < (key + side) / 2; j += 2)
                    lefts[i].push_back(lang::pair_in_word(cast(weights[i][j], dtype_),
                                                          cast(weights[i][j + 1], dtype_)));
            }
            for (int feature = 0; feature < features_; feature += side) {
                const Words right = lang::load_blocks(
                    values_,
                    place(first, lane_ % side, lane_ / side * 8) + (key * pitch() + feature), true);
                for (std::size_t i = 0; i < strips_.size(); ++i)
                    multiply(lefts[i], right, sums[i].begin() + feature / 2);
            }
        }
        for (std::size_t i = 0; i < strips_.size(); ++i) assign(strips_[i].sums, sums[i]);
    }

    /// Adds the second warpgroup's sums to those of the first.
    void merge_warpgroups(const Strip& strip) const {
        const auto from_second_warpgroup = [&](const Variables& own) {
            const lang::Array passed =
                lang::shared_array(float32, std::ssize(own) * warpgroup_size);
            for (int i = 0; i < std::ssize(own); ++i)
                passed.store(thread_ + i * warpgroup_size, own[i].get(), warpgroup_ == 1);
            lang::barrier();
            Words values;
            for (int i = 0; i < std::ssize(own); ++i)
                values.push_back(passed.load(thread_ + i * warpgroup_size));
            return values;
        };
        const Words running_maxes = from_second_warpgroup(strip.running_maxes);
        const Words totals = from_second_warpgroup(strip.totals);
        const Words sums = from_second_warpgroup(strip.sums);
        for (int half = 0; half < 2; ++half) {
            const Expr running_max = maximum(strip.running_maxes[half].get(), running_maxes[half]);
            const Expr own_decay =
                exponential(strip.running_maxes[half].get() - offset_for(running_max));
            const Expr other_decay = exponential(running_maxes[half] - offset_for(running_max));
            const auto merge = [&](const lang::Variable& own, Expr other) {
                own.set(own.get() * own_decay + other * other_decay);
            };
            merge(strip.totals[half], totals[half]);
            for (int i = 0; i < std::ssize(sums); ++i) {
                if (half_of(i) == half) merge(strip.sums[i], sums[i]);
            }
            strip.running_maxes[half].set(running_max);
        }
    }

    void store(const Strip& strip) const {
        const DType index = block_.number.dtype();
        for (int half = 0; half < 2; ++half) {
            Expr total = strip.totals[half].get();
            for (const int bit : {1, 2}) total = total + lang::shuffle_xor(total, bit);
            const Expr exists = strip.rows[half] < scores_.queries && warpgroup_ == 0;
            const Expr row = scores_.result_row(block_, strip.rows[half]);
            const Expr factor =
                scores_.finish_softmax(strip.running_maxes[half].get() * (1 / unit()), total,
                                       bound_.writes[1], row, exists && lane_column() == 0);
            for (int i = 2 * half; i < std::ssize(strip.sums); i += 4) {
                const Words pair = {cast(strip.sums[i].get() * factor, dtype_),
                                    cast(strip.sums[i + 1].get() * factor, dtype_)};
                bound_.writes[0].store_vector(
                    row * features_ + cast(lane_column() + column_of(i), index), pair, exists);
            }
        }
    }

    const graph::Attention& attention_;
    const Bindings& bound_;
    AttentionSizes sizes_;
    int features_;
    int warpgroups_;
    Heads q_;
    Heads k_;
    Heads v_;
    Scores scores_;
    HeadBlock block_;
    Expr key_head_;
    DType dtype_;
    lang::Array keys_;
    lang::Array values_;
    Expr local_ = lang::local_id(int32);
    Expr warpgroup_ = warpgroups_ > 1 ? local_ / warpgroup_size : lang::constant(0, int32);
    Expr thread_ = warpgroups_ > 1 ? local_ % warpgroup_size : local_;
    Expr lane_ = local_ % warp_size;
    std::vector<Strip> strips_;
};

}  // namespace

bool try_tensor_cores(const TemplateOp& op, const graph::Attention& attention,
                      TemplateKernel kernel) {
    const AttentionSizes sizes(op);
    const Target& target = op.target();
    if (!target.features.tensor_cores || target.access_bytes == 0 ||
        !is_half(kernel.reads[0].dtype) || sizes.features != sizes.value_features ||
        sizes.features % side != 0 || sizes.features > max_core_features)
        return false;
    for (int operand = 0; operand < 3; ++operand) {
        if (!has_aligned_rows(op.layout(operand), copied_at_once)) return false;
    }
    const auto groups = [&](int strips) {
        return sizes.batches * sizes.heads * ceil_div(sizes.queries, strips * warps * side);
    };
    // A second strip halves the loads from shared memory, if there are enough registers and work.
    const int strips =
        2 * sizes.features <= max_core_features && Estimate(groups(2)) >= 4 * target.compute_units
            ? 2
            : 1;
    const bool is_starved =
        Estimate(sizes.keys) > 2 * block_keys && Estimate(groups(1)) < 2 * target.compute_units;
    const bool has_room =
        CoresWriter::shared_bytes_of_two_warpgroups(sizes.features) <= shared_buffer_budget(target);
    const int warpgroups = is_starved && has_room ? 2 : 1;
    kernel.schedule = fmt::format("scores in blocks of {} x {}, on tensor cores",
                                  strips * warps * side, warpgroups * block_keys);
    kernel.groups = groups(strips);
    kernel.group_size = warpgroups * warpgroup_size;
    op.launch(kernel, [&](const Bindings& bound) {
        CoresWriter(op, attention, bound, strips, warpgroups).write();
    });
    return true;
}

}  // namespace fusile::schedule
