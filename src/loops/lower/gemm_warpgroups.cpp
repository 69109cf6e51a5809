// A GEMM on Hopper's tensor cores. A producer keeps a ring of stages filled through TMA, and each
// consumer warpgroup multiplies 64 rows of the tile. A group stays for several tiles, so the next
// one's first stages arrive during the epilogue.

#include "kernel/dsl/pipelines.hpp"
#include "loops/blocking.hpp"
#include "loops/lower/gemm.hpp"
#include "loops/plain_factors.hpp"

namespace fusile::loops {
namespace {

using lang::Accumulator;
using lang::Expr;

/// A factor's tiles keep the order of its memory, so their rows are its lines or else steps of K.
class FactorStages {
public:
    FactorStages(const PlainFactor& factor, const lang::Array& input, int lines, int steps,
                 int stages, Arguments& arguments)
        : is_k_major_(factor.is_k_major),
          rows_(is_k_major_ ? lines : steps),
          columns_(is_k_major_ ? steps : lines),
          tiles_(input.dtype(), rows_, columns_, stages),
          map_(arguments.tensor_map(input, factor.matrices)) {}

    std::int64_t bytes() const { return lang::SharedTiles::bytes(rows_, columns_); }

    void copy(Expr batch, Expr line, Expr step, Expr stage, const lang::Mbarriers& filled) const {
        map_.copy(tiles_[stage], columns_,
                  {is_k_major_ ? step : line, is_k_major_ ? line : step, batch}, filled, stage);
    }

    /// The line is a multiple of 64.
    lang::TileRows from_line(Expr stage, Expr line) const {
        return is_k_major_ ? tiles_[stage].from_row(line) : tiles_[stage].from_column(line);
    }

private:
    bool is_k_major_;
    int rows_;
    int columns_;
    lang::SharedTiles tiles_;
    lang::TensorMap map_;
};

// Pairs of lanes first trade sums, so that each has four neighbours and their stores fill sectors.
void finish_tile(GemmTile& tile, const Accumulator& sums, Expr top, Expr rows, Expr columns) {
    const Expr is_odd = lang::local_id(int32) % 2 == 1;
    for (int i = 0; i < sums.size(); i += 8) {
        for (const int first : {i, i + 2}) {
            std::vector<Expr> totals(quad, 0);
            for (const int j : {0, 1}) {
                const Expr near = sums[first + j];
                const Expr far = sums[first + j + 4];
                const Expr traded = lang::shuffle_xor(select(is_odd, near, far), 1);
                totals[j] = select(is_odd, traded, near);
                totals[j + 2] = select(is_odd, far, traded);
            }
            const Expr start = Accumulator::column(first) + select(is_odd, 6, Expr(0).as(int32));
            std::vector<GemmTile::Column> places;
            for (int j = 0; j < quad; ++j) {
                const Expr column = tile.first_column() + cast(start + j, columns.dtype());
                places.push_back({0, column, column < columns});
            }
            const Expr row = top + cast(Accumulator::row(Accumulator::half_of(first)), top.dtype());
            tile.finish(row, row < rows, places, totals);
        }
    }
}

}  // namespace

void write_gemm_in_warpgroups(GemmTile& tile, const Schedule& schedule, const Target& target,
                              Arguments& arguments) {
    const Tensorise& tiling = *schedule.find<Tensorise>();
    const int stages = schedule.find<Specialise>()->stages;
    const int tile_rows = static_cast<int>(tiling.tile_rows.value());
    const auto [left_factor, right_factor] = find_plain_factors(tile.nest()).value();
    const FactorStages left(left_factor, tile.buffer_of(left_factor.load), tile_rows, tiling.tile_k,
                            stages, arguments);
    const FactorStages right(right_factor, tile.buffer_of(right_factor.load), tiling.tile_columns,
                             tiling.tile_k, stages, arguments);
    const lang::StageRing ring(stages, tile_rows / ir::warpgroup_rows);
    const lang::TileProducts products(target.features);

    const lang::Variable turn(lang::constant(0, int32));
    const auto for_each_step = [&](const std::function<void(Expr step)>& body) {
        lang::loop(tile.first_step(), tile.end_step(), tiling.tile_k, [&](Expr step) {
            body(step);
            turn.set(turn.get() + 1);
        });
    };
    const auto produce = [&] {
        for_each_step([&](Expr step) {
            ring.fill(turn.get(), left.bytes() + right.bytes(), [&](Expr stage, auto& filled) {
                left.copy(tile.batch(), tile.top(), step, stage, filled);
                right.copy(tile.batch(), tile.first_column(), step, stage, filled);
            });
        });
    };
    const auto consume = [&] {
        const Expr own = lang::warpgroup_id() * ir::warpgroup_rows;
        const Accumulator sums(tiling.tile_columns);
        sums.clear();
        for_each_step([&](Expr step) {
            const Expr stage = ring.take(turn.get());
            products.add_product(sums, left.from_line(stage, own), left_factor.is_k_major,
                                 right.from_line(stage, lang::constant(0, int32)),
                                 right_factor.is_k_major, tiling.tile_k);
            products.wait(sums, 1);
            lang::when(step > tile.first_step(), [&] { ring.release(turn.get() - 1); });
        });
        products.wait(sums);
        ring.release(turn.get() - 1);
        finish_tile(tile, sums, tile.top() + cast(own, arguments.index_dtype()),
                    arguments.size(tiling.shape.rows), arguments.size(tiling.shape.columns));
    };
    lang::specialise([&] { tile.visit_in_bands(schedule, arguments, produce); },
                     [&] { tile.visit_in_bands(schedule, arguments, consume); });
}

}  // namespace fusile::loops
