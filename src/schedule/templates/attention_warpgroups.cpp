// Flash attention on Hopper, for many queries. A producer brings queries, keys and values through
// TMA. The consumers share those but never meet at a barrier, so one's softmax runs beside
// another's products. A group stays for several blocks of queries, whose copies overlap.

#include "kernel/dsl/pipelines.hpp"
#include "loops/plain_factors.hpp"
#include "schedule/templates/core_tiles.hpp"
#include "schedule/templates/running_softmax.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;

struct SpecialisedTiling {
    int consumers;
    int block_keys;
    Dim blocks;  // of queries, over all heads
    /// Causal attention takes a long block with a short one, so that all turns are equally long.
    int blocks_in_a_turn;
    Dim groups;

    int block_rows() const { return consumers * ir::warpgroup_rows; }
};

/// Blocks of one operand's rows, on their way from the producer to the consumers.
class RowStream {
public:
    RowStream(const TemplateOp& op, const Bindings& bound, int operand, int rows, int consumers)
        : map_(bound.arguments.tensor_map(op.array(bound, operand), op.layout(operand))),
          rows_(rows),
          features_(static_cast<int>(op.layout(operand).shape[3].value())),
          tiles_(map_.input.dtype(), rows, features_, stages),
          ring_(stages, consumers) {}

    void fill(Expr turn, Expr batch, Expr head, Expr first_row) const {
        ring_.fill(turn, lang::SharedTiles::bytes(rows_, features_), [&](Expr stage, auto& filled) {
            map_.copy(tiles_[stage], features_, {0, first_row, head, batch}, filled, stage);
        });
    }
    lang::TileRows take(Expr turn) const { return tiles_[ring_.take(turn)]; }
    void release(Expr turn) const { ring_.release(turn); }

private:
    static constexpr int stages = 2;

    lang::TensorMap map_;
    int rows_;
    int features_;
    lang::SharedTiles tiles_;
    lang::StageRing ring_;
};

class SpecialisedWriter {
public:
    SpecialisedWriter(const TemplateOp& op, const graph::Attention& attention,
                      const Bindings& bound, const SpecialisedTiling& tiling)
        : bound_(bound),
          tiling_(tiling),
          sizes_(op),
          scores_(op, bound, attention),
          products_(op.target().features),
          queries_(op, bound, 0, tiling.block_rows(), tiling.consumers),
          keys_(op, bound, 1, tiling.block_keys, tiling.consumers),
          values_(op, bound, 2, tiling.block_keys, tiling.consumers) {}

    void write() const {
        lang::specialise([&] { for_each_block(&SpecialisedWriter::produce); },
                         [&] { for_each_block(&SpecialisedWriter::consume); });
    }

private:
    void for_each_block(void (SpecialisedWriter::*role)(const HeadBlock&, RowRange) const) const {
        const int run = tiling_.blocks_in_a_turn;
        const Expr blocks = bound_.arguments.size(tiling_.blocks);
        const Expr stride = bound_.arguments.size(tiling_.groups * run);
        lang::loop(bound_.group() * run, blocks, stride, [&](Expr first) {
            lang::loop(first, minimum(first + run, blocks), 1, [&](Expr number) {
                const HeadBlock block(bound_, sizes_.heads, sizes_.queries, tiling_.block_rows(),
                                      {.alternates_ends = run > 1}, number);
                (this->*role)(block, scores_.keys_of(block, tiling_.block_rows(), step_));
                query_turn_.set(query_turn_.get() + 1);
            });
        });
    }

    void produce(const HeadBlock& block, RowRange keys) const {
        const Expr key_head = sharing_.quotient(block.head);
        queries_.fill(query_turn_.get(), block.batch, block.head, block.first_row);
        lang::loop(keys.begin, keys.end, step_, [&](Expr first) {
            keys_.fill(key_turn_.get(), block.batch, key_head, first);
            values_.fill(key_turn_.get(), block.batch, key_head, first);
            key_turn_.set(key_turn_.get() + 1);
        });
    }

    // The product with the values lags one block behind that with the keys.
    void consume(const HeadBlock& block, RowRange keys) const {
        const Expr own = lang::warpgroup_id() * ir::warpgroup_rows;
        const RunningSoftmax softmax(scores_, block, block.first_row + own, step_, features_);
        const lang::TileRows queries = queries_.take(query_turn_.get()).from_row(own);
        const Expr first_turn = key_turn_.get();
        const auto start_scores = [&](Expr turn) {
            products_.set_to_dot_products(softmax.weights, queries, keys_.take(turn), features_);
        };
        const auto finish_values_before = [&](Expr turn) {
            products_.wait(softmax.sums);
            lang::when(turn != first_turn, [&] { values_.release(turn - 1); });
            return softmax.rescale_and_round(dtype_);
        };
        start_scores(first_turn);
        products_.wait(softmax.weights);
        keys_.release(first_turn);
        softmax.weigh(keys.begin);
        lang::loop(keys.begin + step_, keys.end, step_, [&](Expr first) {
            const Expr turn = key_turn_.get();
            std::vector<Expr> words = finish_values_before(turn);
            start_scores(turn + 1);
            products_.add_product(softmax.sums, std::move(words), values_.take(turn));
            products_.wait(softmax.weights, 1);
            keys_.release(turn + 1);
            softmax.weigh(first);
            key_turn_.set(turn + 1);
        });
        queries_.release(query_turn_.get());
        const Expr last = key_turn_.get();
        std::vector<Expr> words = finish_values_before(last);
        products_.add_product(softmax.sums, std::move(words), values_.take(last));
        products_.wait(softmax.sums);
        values_.release(last);
        key_turn_.set(last + 1);
        softmax.store(bound_, true);
    }

    const Bindings& bound_;
    const SpecialisedTiling& tiling_;
    AttentionSizes sizes_;
    Scores scores_;
    lang::TileProducts products_;
    RowStream queries_;
    RowStream keys_;
    RowStream values_;
    int step_ = tiling_.block_keys;
    int features_ = static_cast<int>(sizes_.features);
    DType dtype_ = bound_.reads[0].dtype();
    Divisor sharing_ = bound_.arguments.divisor(sizes_.heads / sizes_.key_heads);
    lang::Variable query_turn_{lang::constant(0, int32)};
    lang::Variable key_turn_{lang::constant(0, int32)};
};

// Where the turns would leave much of the last round idle, the hardware deals the blocks out.
SpecialisedTiling choose_specialised_tiling(const AttentionSizes& sizes, bool is_causal,
                                            const Target& target) {
    constexpr double least_share_busy = 0.9;
    SpecialisedTiling tiling{2, 128, 0, is_causal ? 2 : 1, 0};
    tiling.blocks = sizes.batches * sizes.heads * ceil_div(sizes.queries, tiling.block_rows());
    const Dim turns = ceil_div(tiling.blocks, tiling.blocks_in_a_turn);
    tiling.groups = Dim::min(turns, target.compute_units);
    if (is_causal &&
        Estimate(turns) < least_share_busy * Estimate(round_up(turns, target.compute_units))) {
        tiling.blocks_in_a_turn = 1;
        tiling.groups = tiling.blocks;
    }
    return tiling;
}

}  // namespace

bool try_specialised_warpgroups(const TemplateOp& op, const graph::Attention& attention,
                                TemplateKernel kernel) {
    const AttentionSizes sizes(op);
    const Target& target = op.target();
    // Narrow heads spend their time on the softmax, which small groups hide as well over few keys.
    const int min_keys = sizes.features > ir::panel_columns ? 128 : 2048;
    const auto suits = [&](int operand) { return loops::suits_tensor_map(op.layout(operand)); };
    if (!target.features.warpgroup_products || Estimate(sizes.queries) <= ir::warpgroup_rows ||
        Estimate(sizes.keys) < min_keys || !std::ranges::all_of(std::array{0, 1, 2}, suits))
        return false;
    const SpecialisedTiling tiling = choose_specialised_tiling(sizes, attention.is_causal, target);
    if (Estimate(tiling.blocks) < target.compute_units) return false;
    kernel = on_tensor_cores(kernel, sizes.batches * sizes.heads, sizes.queries,
                             tiling.block_rows(), tiling.block_keys, tiling.consumers + 1);
    kernel.groups = tiling.groups;
    op.launch(kernel, [&](const Bindings& bound) {
        SpecialisedWriter(op, attention, bound, tiling).write();
    });
    return true;
}

}  // namespace fusile::schedule
