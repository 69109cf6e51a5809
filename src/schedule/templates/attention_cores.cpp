// Flash attention on tensor cores. The product with the values lags one block behind that with the
// keys, and so runs while the next weights are computed.
//
// With too few queries to fill the device, the longest loop over keys sets the time. Two warpgroups
// then take alternate blocks of keys for the same queries, and merge their results at the end.

#include "kernel/dsl/blocks.hpp"
#include "schedule/templates/core_tiles.hpp"
#include "schedule/templates/running_softmax.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;

constexpr int block_length = ir::warpgroup_rows;

class ForwardWriter {
public:
    ForwardWriter(const TemplateOp& op, const graph::Attention& attention, const Bindings& bound,
                  int warpgroups)
        : bound_(bound),
          warpgroups_(warpgroups),
          sizes_(op),
          q_(op, bound, 0),
          k_(op, bound, 1),
          v_(op, bound, 2),
          scores_(op, bound, attention),
          block_(bound, sizes_.heads, sizes_.queries, block_length,
                 {.interleaved_heads = warpgroups > 1 ? sizes_.batches * sizes_.heads : 1}),
          products_(op.target().features) {}

    void write() const {
        const lang::LeftOperand queries =
            HeadRows{q_, block_.batch, block_.head, scores_.queries, features_}.as_left_operand(
                block_.first_row, products_.can_keep_operands());
        const RowRange keys = scores_.keys_of(block_, block_length, step_);
        const auto weigh = [&](Expr first) {
            softmax_.weigh(first + key_warpgroup_ * block_length);
        };
        const auto rescale_and_round = [&] {
            products_.wait(softmax_.sums);
            return softmax_.rescale_and_round(dtype_);
        };
        const auto start_scores = [&](Expr first) {
            await_copies();
            lang::when(first + step_ < keys.end, [&] { fetch(k_, keys_, first + step_); });
            fetch(v_, values_, first);
            lang::commit_copies();
            products_.set_to_dot_products(softmax_.weights, queries, own_part(keys_, first),
                                          features_);
        };
        fetch(k_, keys_, keys.begin);
        lang::commit_copies();
        start_scores(keys.begin);
        products_.wait(softmax_.weights);
        weigh(keys.begin);
        // The wait is at the top of the loop, since anywhere else ptxas moves it before the
        // softmax.
        lang::loop(keys.begin + step_, keys.end, step_, [&](Expr first) {
            std::vector<Expr> words = rescale_and_round();
            start_scores(first);
            products_.add_product(softmax_.sums, std::move(words),
                                  own_part(values_, first - step_));
            products_.wait(softmax_.weights, 1);
            weigh(first);
        });
        std::vector<Expr> words = rescale_and_round();
        await_copies();
        products_.add_product(softmax_.sums, std::move(words), own_part(values_, keys.end - 1));
        products_.wait(softmax_.sums);
        if (warpgroups_ > 1) softmax_.merge_warpgroups();
        softmax_.store(bound_, key_warpgroup_ == 0);
    }

private:
    /// Consecutive steps use alternate tiles.
    lang::TileRows tile_with(const lang::SharedTiles& tiles, Expr key) const {
        return tiles[key / step_ & 1];
    }
    lang::TileRows own_part(const lang::SharedTiles& tiles, Expr key) const {
        return tile_with(tiles, key).from_row(key_warpgroup_ * block_length);
    }

    void fetch(const Heads& operand, const lang::SharedTiles& tiles, Expr first) const {
        HeadRows{operand, block_.batch, key_head_, scores_.keys, features_}.fetch(
            tile_with(tiles, first), first);
    }

    const Bindings& bound_;
    int warpgroups_;
    AttentionSizes sizes_;
    Heads q_;
    Heads k_;
    Heads v_;
    Scores scores_;
    HeadBlock block_;
    lang::TileProducts products_;
    int features_ = static_cast<int>(sizes_.features);
    int step_ = warpgroups_ * block_length;
    DType dtype_ = q_.array.dtype();
    Expr key_head_ =
        bound_.arguments.divisor(sizes_.heads / sizes_.key_heads).quotient(block_.head);
    Expr key_warpgroup_ = warpgroups_ > 1 ? lang::warpgroup_id() : lang::constant(0, int32);
    lang::SharedTiles keys_{dtype_, step_, features_, 2};
    lang::SharedTiles values_{dtype_, step_, features_, 2};
    RunningSoftmax softmax_{scores_, block_, block_.first_row, block_length, features_};
};

int choose_warpgroups(const AttentionSizes& sizes, const Target& target) {
    const Estimate blocks(sizes.batches * sizes.heads * ceil_div(sizes.queries, block_length));
    const std::int64_t bytes_to_split =
        9 * lang::SharedTiles::bytes(block_length, static_cast<int>(sizes.features)) +
        (sizes.features / 2 + 4) * ir::warpgroup_size * bytes_of(float32);
    return blocks < 2 * target.compute_units && Estimate(sizes.keys) > 2 * block_length &&
                   bytes_to_split <= target.max_user_shared_bytes
               ? 2
               : 1;
}

}  // namespace

bool try_tensor_cores(const TemplateOp& op, const graph::Attention& attention,
                      const TemplateKernel& kernel) {
    if (!suits_tensor_cores(op, {0, 1, 2})) return false;
    if (try_specialised_warpgroups(op, attention, kernel)) return true;
    const AttentionSizes sizes(op);
    const int warpgroups = choose_warpgroups(sizes, op.target());
    op.launch(
        on_tensor_cores(kernel, sizes.batches * sizes.heads, sizes.queries, block_length,
                        warpgroups * block_length, warpgroups),
        [&](const Bindings& bound) { ForwardWriter(op, attention, bound, warpgroups).write(); });
    return true;
}

}  // namespace fusile::schedule
