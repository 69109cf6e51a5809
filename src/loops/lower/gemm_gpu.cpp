// A group computes a tile of the result. Tiles of both factors pass through shared memory, and the
// next pair is fetched while this one is multiplied. Each thread keeps a block of accumulators in
// registers.

#include <algorithm>

#include "loops/blocking.hpp"
#include "loops/lower/gemm.hpp"

namespace fusile::loops {
namespace {

using lang::Expr;

/// One factor's tile in shared memory. For each step of K, it holds the tile's rows or columns.
class FactorTile {
public:
    /// Reads the factor at a step of K, and at a row or column of the tile.
    using Reader = std::function<Expr(Expr step, Expr across)>;

    struct Layout {
        int threads;  // along this side of the tile
        int block;    // rows or columns for each of them
        int steps;
        int vector;
        bool is_k_major;
    };

    FactorTile(const Layout& layout, DType dtype, int group_size, Expr local)
        : layout_(layout),
          pitch_(pitch_in_shared(layout.threads * layout.block)),
          array_(lang::shared_array(dtype, std::int64_t{layout.steps} * pitch_)) {
        const int quads_across = layout.threads * layout.block / quad;
        for (int first = 0; first < layout.steps * quads_across; first += group_size) {
            const Expr number = local + first;
            shares_.push_back(
                {layout.is_k_major ? number % layout.steps : number / quads_across,
                 (layout.is_k_major ? number / layout.steps : number % quads_across) * quad,
                 number < layout.steps * quads_across});
            for (int i = 0; i < quad; ++i) fetched_.emplace_back(lang::constant(0, dtype));
        }
    }

    void fetch(Expr first_step, const Reader& read) const {
        for (std::size_t i = 0; i < fetched_.size(); ++i) {
            const Share& share = shares_[i / quad];
            fetched_[i].set(read(first_step + share.step, share.across + i % quad));
        }
    }

    void publish() const {
        const std::vector<Expr> values = values_of(fetched_);
        for (std::size_t i = 0; i < values.size(); i += layout_.vector) {
            const Share& share = shares_[i / quad];
            array_.store_vector(share.step * pitch_ + share.across + i % quad,
                                std::span(values).subspan(i, layout_.vector), share.exists);
        }
    }

    /// The `i`th row or column of the thread at `place` along this side.
    Expr line(Expr place, int i) const {
        return place * quad + (i / quad * layout_.threads * quad + i % quad);
    }

    std::vector<Expr> at(int step, Expr place) const {
        std::vector<Expr> values;
        for (int i = 0; i < layout_.block; i += layout_.vector) {
            for (const Expr value :
                 array_.load_vector(line(place, i) + step * pitch_, layout_.vector))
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

    Layout layout_;
    int pitch_;
    lang::Array array_;
    std::vector<Share> shares_;
    std::vector<lang::Variable> fetched_;
};

}  // namespace

void write_gemm_in_tiles(GemmTile& tile, const Schedule& schedule, const Target& target,
                         Arguments& arguments) {
    const Tensorise& tiling = *schedule.find<Tensorise>();
    const DType dtype = tile.dtype();
    const Expr rows = arguments.size(tiling.shape.rows);
    const Expr columns = arguments.size(tiling.shape.columns);
    const Expr local = lang::local_id(arguments.index_dtype());
    const int across = tiling.threads_across();
    const int vector = std::clamp(target.access_bytes / static_cast<int>(itemsize(dtype)), 1, quad);
    const FactorTile left({schedule.group_size() / across, tiling.block_rows, tiling.tile_k, vector,
                           tile.is_left_k_major()},
                          dtype, schedule.group_size(), local);
    const FactorTile right(
        {across, tiling.block_columns, tiling.tile_k, vector, tile.is_right_k_major()}, dtype,
        schedule.group_size(), local);

    // Rows and columns past the edge repeat the last. Their sums are never stored.
    const auto fetch = [&](Expr first_step) {
        left.fetch(first_step, [&](Expr step, Expr row) {
            return tile.left(minimum(tile.top() + row, rows - 1), {step, step < tile.end_step()});
        });
        right.fetch(first_step, [&](Expr step, Expr column) {
            return tile.right({step, step < tile.end_step()},
                              {0, minimum(tile.first_column() + column, columns - 1)});
        });
    };
    const Expr y = local / across;
    const Expr x = local % across;
    const AccumulatorBlock sums(tiling.block_rows, tiling.block_columns, dtype);
    const auto add_products = [&](Expr begin, Expr end) {
        lang::loop(begin, end, tiling.tile_k, [&](Expr first_step) {
            left.publish();
            right.publish();
            lang::barrier();
            fetch(first_step + tiling.tile_k);
            for (int step = 0; step < tiling.tile_k; ++step)
                sums.add_outer_product(left.at(step, y), right.at(step, x));
            lang::barrier();
        });
    };

    fetch(tile.first_step());
    if (const int levels = cascade_levels_on_gpu(schedule, dtype); levels == 0) {
        add_products(tile.first_step(), tile.end_step());
    } else {
        // This array is indexed at run time, which keeps it out of the registers.
        const int block = tiling.block_rows * tiling.block_columns;
        const lang::Array waiting({dtype, ir::Space::local, levels * block});
        const auto place = [&](Expr level, int i, int j) {
            return level * block + (i * tiling.block_columns + j);
        };
        lang::loop(tile.first_step(), tile.end_step(), cascade_block_k, [&](Expr begin) {
            const Expr end = minimum(begin + cascade_block_k, tile.end_step());
            sums.clear();
            add_products(begin, end);
            sums.cascade(waiting, place, (begin - tile.first_step()) / cascade_block_k,
                         end == tile.end_step());
        });
    }
    for (int i = 0; i < tiling.block_rows; ++i) {
        const Expr row = tile.top() + left.line(y, i);
        for (int first = 0; first < tiling.block_columns; first += quad) {
            std::vector<GemmTile::Column> places;
            std::vector<Expr> totals;
            for (int j = first; j < first + quad; ++j) {
                const Expr column = tile.first_column() + right.line(x, j);
                places.push_back({0, column, column < columns});
                totals.push_back(sums.at(i, j));
            }
            tile.finish(row, row < rows, places, totals);
        }
    }
}

}  // namespace fusile::loops
