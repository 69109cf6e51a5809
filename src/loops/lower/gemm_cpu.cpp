// A group takes a strip of columns, a few vectors wide. It packs a panel of the right factor so
// that it stays in the first-level cache. It then goes down the rows with a block of accumulators
// in registers, and broadcasts the left factor straight from memory. Meanwhile the next panel is
// prefetched, since its lines are too far apart for the hardware to foresee.

#include <algorithm>

#include "loops/blocking.hpp"
#include "loops/lower/combine.hpp"
#include "loops/lower/gemm.hpp"

namespace fusile::loops {
namespace {

using lang::Expr;

// The columns that the lanes have in each vector of a strip.
class StripColumns {
public:
    StripColumns(const Tensorise& tiling, Expr first_column, Arguments& arguments)
        : lanes_(tiling.threads_across()),
          first_column_(first_column),
          line_(arguments.size(tiling.line)),
          lines_(arguments.literal(1)) {
        if (!tiling.has_lines()) return;
        pitch_ = arguments.divisor(round_up(tiling.line, lanes_));
        lines_ = arguments.size(tiling.shape.columns / tiling.line);
    }

    GemmTile::Column at(Expr vector) const {
        const auto [line, first, count] = locate(vector);
        const Expr lane = lang::local_id(first.dtype());
        return {line, first + lane, lane < count};
    }
    /// How many of the vector's lanes have a column, or more if all do.
    Expr count(Expr vector) const { return locate(vector)[2]; }

private:
    std::array<Expr, 3> locate(Expr vector) const {
        const Expr first = first_column_ + vector.as(line_.dtype()) * lanes_;
        if (!pitch_) return {0, first, line_ - first};
        const Expr line = pitch_->quotient(first);
        const Expr place = pitch_->remainder(first);
        return {minimum(line, lines_ - 1), place, select(line < lines_, line_ - place, 0)};
    }

    int lanes_;
    Expr first_column_;
    Expr line_;
    Expr lines_;
    std::optional<Divisor> pitch_;
};

}  // namespace

void write_gemm_in_panels(GemmTile& tile, const Schedule& schedule, const Target& target,
                          Arguments& arguments) {
    const Tensorise& tiling = *schedule.find<Tensorise>();
    const DType dtype = tile.dtype();
    const int lanes = tiling.threads_across();
    const Panels panels(tiling, schedule.units_per_chunk(), dtype);
    std::int64_t panel_capacity = tiling.tile_k;
    std::int64_t strip_capacity = panels.max_strip_rows;
    if (target.knows_sizes) {
        panel_capacity = std::min(panel_capacity, room_for(panels.depth));
        const bool no_sum_waits = known_at_most(schedule.units_per_chunk(), panels.depth);
        strip_capacity = no_sum_waits ? 1 : std::min(strip_capacity, room_for(tiling.tile_rows));
    }
    const bool packs_squares =
        !tiling.has_lines() && lanes == target.subgroup_size && tile.is_right_k_major();
    if (packs_squares) panel_capacity = round_up(panel_capacity, lanes);
    const lang::Array panel = lang::shared_array(dtype, panel_capacity * tiling.tile_columns);
    const lang::Array waiting =
        lang::shared_array(dtype, panels.levels * strip_capacity * tiling.tile_columns);
    const lang::Array totals =
        lang::shared_array(dtype, std::int64_t{tiling.block_rows} * tiling.tile_columns);

    const Expr rows = arguments.size(tiling.shape.rows);
    const Expr depth = arguments.size(panels.depth);
    const Expr strip_rows = minimum(rows - tile.top(), arguments.size(tiling.tile_rows));
    const StripColumns columns(tiling, tile.first_column(), arguments);
    const auto place = [&, dtype = rows.dtype()](Expr line, Expr vector) {
        return line.as(dtype) * tiling.tile_columns + lang::local_id(dtype) +
               vector.as(dtype) * lanes;
    };

    // This is a loop, so that a long epilogue is not repeated for each accumulator.
    const auto finish_block = [&](Expr top) {
        const auto finish_vector = [&](Expr vector, const GemmTile::Column& column) {
            lang::loop(0, minimum(rows - top, tiling.block_rows), 1, [&](Expr i) {
                const Expr sum = totals.load(place(i, vector));
                tile.finish(top + i, true, {&column, 1}, {&sum, 1});
            });
        };
        lang::loop(0, arguments.literal(tiling.block_columns), 1, [&](Expr vector) {
            const GemmTile::Column column = columns.at(vector);
            const Expr count = columns.count(vector);
            lang::when(
                count >= lanes,
                [&] {
                    finish_vector(vector, {column.line, column.place});
                },
                [&] { lang::when(count > 0, [&] { finish_vector(vector, column); }); });
        });
    };

    // The lanes read along whichever axis is contiguous.
    const auto pack_panel = [&](Expr first_step, Expr steps) {
        if (!packs_squares) {
            return lang::loop(0, steps, 1, [&](Expr step) {
                for (int vector = 0; vector < tiling.block_columns; ++vector)
                    panel.store(place(step, vector),
                                tile.right(first_step + step, columns.at(vector)));
            });
        }
        const Expr lane = lang::local_id(steps.dtype());
        lang::loop(0, arguments.literal(tiling.block_columns), 1, [&](Expr vector) {
            lang::loop(0, steps, lanes, [&](Expr step) {
                Tuple square;
                for (int i = 0; i < lanes; ++i) {
                    const Expr column = minimum(tile.first_column() + vector * lanes + i,
                                                arguments.size(tiling.line) - 1);
                    square.push_back(
                        tile.right(first_step + step + lane, {0, column}, lane < steps - step));
                }
                square = transposed(std::move(square), lane);
                for (int i = 0; i < lanes; ++i) panel.store(place(step + i, vector), square[i]);
            });
        });
    };

    // Each step asks for a vector's worth of each part of the strip.
    const auto prefetch_panel = [&](Expr first_step, Expr first_column, Expr step) {
        if (tiling.has_lines() || !target.features.prefetches) return;
        for (int vector = 0; vector < tiling.block_columns; ++vector) {
            const Expr column = first_column + vector * lanes;
            packs_squares
                ? tile.prefetch_right(first_step + (step & -lanes), column + (step & (lanes - 1)))
                : tile.prefetch_right(first_step + step, column);
        }
    };

    const Expr panel_count = (tile.end_step() - tile.first_step() + depth - 1) / depth;
    lang::loop(0, panel_count, 1, [&](Expr number) {
        const Expr first_step = tile.first_step() + number * depth;
        const Expr steps = minimum(tile.end_step() - first_step, depth);
        const Expr is_last = number == panel_count - 1;
        // After the last panel, this core will most likely take the next strip.
        const Expr next_step = select(is_last, tile.first_step(), first_step + depth);
        const Expr next_column =
            select(is_last, tile.first_column() + tiling.tile_columns, tile.first_column());
        pack_panel(first_step, steps);
        lang::loop(0, strip_rows, tiling.block_rows, [&](Expr line) {
            const AccumulatorBlock sums(tiling.block_rows, tiling.block_columns, dtype);
            lang::loop(0, steps, 1, [&](Expr step) {
                lang::when(line == 0, [&] { prefetch_panel(next_step, next_column, step); });
                std::vector<Expr> rights;
                for (int vector = 0; vector < tiling.block_columns; ++vector)
                    rights.push_back(panel.load(place(step, vector)));
                // Rows past the edge repeat the last. Their sums are never stored.
                std::vector<Expr> lefts;
                for (int i = 0; i < tiling.block_rows; ++i)
                    lefts.push_back(
                        tile.left(minimum(tile.top() + line + i, rows - 1), first_step + step));
                sums.add_outer_product(lefts, rights);
            });
            const auto waiting_place = [&](Expr level, int i, int vector) {
                return place(level * strip_capacity + line + i, vector);
            };
            sums.cascade(waiting, waiting_place, number, is_last);
            lang::when(is_last, [&] {
                for (int i = 0; i < tiling.block_rows; ++i) {
                    for (int vector = 0; vector < tiling.block_columns; ++vector)
                        totals.store(place(i, vector), sums.at(i, vector));
                }
                finish_block(tile.top() + line);
            });
        });
    });
}

}  // namespace fusile::loops
