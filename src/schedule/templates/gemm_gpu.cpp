// A group computes a square tile of the result. Tiles of both operands pass through shared memory,
// and the next pair is fetched while this one is multiplied. Each thread keeps a block of
// accumulators in registers.

#include <algorithm>
#include <bit>

#include "schedule/templates/gemm.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;

// This many neighbouring rows or columns stay together, so that shared memory is accessed by
// vectors.
constexpr int quad = 4;
// A GEMM with at most this many steps of K over all its tiles takes no time either way, so it gets
// a small `tile_k`, which compiles faster.
constexpr std::int64_t small_gemm_steps = 128;
// Up to this K a sum is one chain, as in the vendors' libraries. A larger K is summed in blocks,
// which are long enough to hide the cost of saving their partial sums.
constexpr std::int64_t max_chain_k = 4096;
constexpr int cascade_block_k = 512;
constexpr int max_k_unroll = 4;

struct GemmTiling {
    GemmTiling(const Gemm& gemm, DType sum, const Target& target) : dtype(sum) {
        while (side * side > target.max_group_size) side /= 2;
        vector = std::clamp(target.access_bytes / static_cast<int>(itemsize(dtype)), 1, quad);
        quads = 2;
        if (itemsize(dtype) > 4 || Estimate(Dim::min(gemm.m, gemm.n)) <= tile() / 2.0 ||
            Estimate(tiles_in(gemm)) < target.compute_units) {
            quads = 1;
        }
        const bool is_small = Estimate(tiles_in(gemm)) * gemm.k <= small_gemm_steps;
        tile_k = is_small ? std::min(side, 4) : side;
        while (2 * tile_k * pitch() * bytes_of(dtype) > target.shared_bytes) tile_k /= 2;
        if (is_inexact(dtype) && Estimate(gemm.k) > max_chain_k)
            levels = cascade_levels(ceil_div(gemm.k, cascade_block_k));
        while (Estimate(iterations(gemm)) > target.max_iterations && k_unroll < max_k_unroll)
            k_unroll *= 2;
    }

    /// Counts a thread's loop iterations, including the cascade's and those that only end a loop.
    Dim iterations(const Gemm& gemm) const {
        return ceil_div(gemm.k, tile_k * k_unroll) +
               (levels > 0 ? ceil_div(gemm.k, cascade_block_k) * (3 + levels) : 0);
    }

    int group_size() const { return side * side; }
    int tile() const { return side * quads * quad; }
    /// Rows in shared memory are padded, so that consecutive steps of K fall in different banks.
    int pitch() const { return tile() + quad; }
    Dim tiles_in(const Gemm& gemm) const {
        return gemm.batches * ceil_div(gemm.m, tile()) * ceil_div(gemm.n, tile());
    }

    DType dtype;
    int side = 16;   // of the square of threads
    int quads = 1;   // of rows, and of columns, for one thread
    int tile_k = 1;  // steps of K in shared memory at once
    int vector = 1;
    int levels = 0;    // of the cascade, if there is one
    int k_unroll = 1;  // above 1 only if the device limits iterations
};

/// One operand's tile in shared memory. For each step of K, it holds the tile's rows or columns.
class OperandTile {
public:
    /// Reads the operand at a step of K, and at a row or column of the tile.
    using Reader = std::function<Expr(Expr step, Expr across)>;

    OperandTile(const GemmTiling& tiling, bool is_k_major, Expr local)
        : tiling_(tiling),
          array_(lang::shared_array(tiling.dtype, std::int64_t{tiling.tile_k} * tiling.pitch())) {
        const int quads_across = tiling.tile() / quad;
        for (int first = 0; first < tiling.tile_k * quads_across; first += tiling.group_size()) {
            const Expr number = local + first;
            shares_.push_back({is_k_major ? number % tiling.tile_k : number / quads_across,
                               (is_k_major ? number / tiling.tile_k : number % quads_across) * quad,
                               number < tiling.tile_k * quads_across});
            for (int i = 0; i < quad; ++i) fetched_.emplace_back(lang::constant(0, tiling.dtype));
        }
    }

    void fetch(Expr first_step, const Reader& read) const {
        for (std::size_t i = 0; i < fetched_.size(); ++i) {
            const Share& share = shares_[i / quad];
            fetched_[i].set(
                cast(read(first_step + share.step, share.across + i % quad), tiling_.dtype));
        }
    }

    void publish() const {
        const std::vector<Expr> values = values_of(fetched_);
        for (std::size_t i = 0; i < values.size(); i += tiling_.vector) {
            const Share& share = shares_[i / quad];
            array_.store_vector(share.step * tiling_.pitch() + share.across + i % quad,
                                std::span(values).subspan(i, tiling_.vector), share.exists);
        }
    }

    /// The `i`th row or column of the thread at `place` along the square's side.
    Expr line(Expr place, int i) const {
        return place * quad + (i / quad * tiling_.side * quad + i % quad);
    }

    std::vector<Expr> at(int step, Expr place) const {
        std::vector<Expr> values;
        for (int i = 0; i < tiling_.quads * quad; i += tiling_.vector) {
            for (const Expr value :
                 array_.load_vector(line(place, i) + step * tiling_.pitch(), tiling_.vector))
                values.push_back(value);
        }
        return values;
    }

private:
    /// A quad that this thread fetches.
    struct Share {
        Expr step;
        Expr across;
        Expr exists;
    };

    const GemmTiling& tiling_;
    lang::Array array_;
    std::vector<Share> shares_;
    std::vector<lang::Variable> fetched_;
};

void write_tiles(const Gemm& gemm, const GemmTiling& tiling, const Bindings& bound) {
    Arguments& arguments = bound.arguments;
    const std::unique_ptr<GemmOperands> operands = gemm.operands(bound);
    const Expr rows = arguments.size(gemm.m);
    const Expr columns = arguments.size(gemm.n);
    const Expr k = arguments.size(gemm.k);
    const Divisor across = arguments.divisor(ceil_div(gemm.n, tiling.tile()));
    const Divisor down = arguments.divisor(ceil_div(gemm.m, tiling.tile()));
    const Expr batch = down.quotient(across.quotient(bound.group()));
    const Expr top = down.remainder(across.quotient(bound.group())) * tiling.tile();
    const Expr start = across.remainder(bound.group()) * tiling.tile();

    const OperandTile left(tiling, gemm.is_left_k_major, bound.local());
    const OperandTile right(tiling, gemm.is_right_k_major, bound.local());
    // Rows and columns past the edge repeat the last. Their sums are never stored.
    const auto fetch = [&](Expr first_step) {
        left.fetch(first_step, [&](Expr step, Expr row) {
            return operands->left(batch, minimum(top + row, rows - 1), step, step < k);
        });
        right.fetch(first_step, [&](Expr step, Expr column) {
            return operands->right(batch, step, {minimum(start + column, columns - 1), 0},
                                   step < k);
        });
    };
    const Expr y = bound.local() / tiling.side;
    const Expr x = bound.local() % tiling.side;
    const int block = tiling.quads * quad;
    const AccumulatorBlock sums(block, block, tiling.dtype);
    const auto add_products = [&](Expr begin, Expr end) {
        lang::loop(begin, end, tiling.tile_k * tiling.k_unroll, [&](Expr first_step) {
            for (int next = 1; next <= tiling.k_unroll; ++next) {
                left.publish();
                right.publish();
                lang::barrier();
                fetch(first_step + next * tiling.tile_k);
                for (int step = 0; step < tiling.tile_k; ++step)
                    sums.add_outer_product(left.at(step, y), right.at(step, x));
                lang::barrier();
            }
        });
    };

    fetch(arguments.literal(0));
    if (tiling.levels == 0) {
        add_products(0, k);
    } else {
        // This array is indexed at run time, which keeps it out of the registers.
        const lang::Array waiting({tiling.dtype, ir::Space::local, tiling.levels * block * block});
        const auto place = [&](Expr level, int i, int j) {
            return level * (block * block) + (i * block + j);
        };
        lang::loop(0, k, cascade_block_k, [&](Expr begin) {
            const Expr end = minimum(begin + cascade_block_k, k);
            sums.clear();
            add_products(begin, end);
            sums.cascade(waiting, place, begin / cascade_block_k, end == k);
        });
    }
    for (int i = 0; i < block; ++i) {
        for (int j = 0; j < block; ++j) {
            const Expr row = top + left.line(y, i);
            const Expr column = start + right.line(x, j);
            operands->store(batch, row, {column, 0}, sums.at(i, j), row < rows && column < columns);
        }
    }
}

}  // namespace

void plan_gemm_in_tiles(const TemplateOp& op, const Gemm& gemm, TemplateKernel kernel) {
    const GemmTiling tiling(gemm, in_whole_words(kernel.reads[0].dtype), op.target());
    kernel.schedule = fmt::format("tiles of {0} x {0}", tiling.tile());
    kernel.groups = tiling.tiles_in(gemm);
    kernel.group_size = tiling.group_size();
    kernel.iterations = tiling.iterations(gemm);
    op.launch(kernel, [&](const Bindings& bound) { write_tiles(gemm, tiling, bound); });
}

}  // namespace fusile::schedule
