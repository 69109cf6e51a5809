// A group takes a strip of columns, a few vectors wide, and one panel of K at a time. It goes down
// the rows with a block of accumulators in registers, and broadcasts the left factor straight from
// memory. The right factor's panel is first packed so that it stays in the first-level cache,
// unless it is packed already or has too few rows to serve. Meanwhile the next panel is prefetched,
// since its lines may be too far apart for the hardware to foresee.

#include <algorithm>

#include "loops/blocking.hpp"
#include "loops/lower/combine.hpp"
#include "loops/lower/gemm.hpp"

namespace fusile::loops {
namespace {

using lang::Expr;

// A strip's rows of the left factor stay in the second-level cache up to this size.
constexpr double max_cached_left_bytes = 256 << 10;

constexpr int min_sharing_blocks = 8;

// The columns that the lanes have in each vector of a strip.
class StripColumns {
public:
    StripColumns(const Tensorise& tiling, Arguments& arguments)
        : lanes_(tiling.threads_across()),
          is_whole_(known_multiple(tiling.line, tiling.tile_columns)),
          has_whole_vectors_(known_multiple(tiling.line, lanes_)),
          line_(arguments.size(tiling.line)),
          lines_(arguments.literal(1)) {
        if (!tiling.has_lines()) return;
        pitch_ = arguments.divisor(round_up(tiling.line, lanes_));
        lines_ = arguments.size(tiling.shape.columns / tiling.line);
    }

    GemmTile::Column at(Expr strip, Expr vector) const {
        const auto [line, first, count] = locate(strip, vector);
        const Expr lane = lang::local_id(first.dtype());
        return {line, first + lane, lane < count};
    }
    /// The same for reading. Where that saves a mask, a vector past the edge repeats another.
    GemmTile::Column to_read(Expr strip, Expr vector) const {
        if (!has_whole_vectors_) return at(strip, vector);
        const auto [line, first, count] = locate(strip, is_whole_ ? 0 : vector);
        const Expr lane = lang::local_id(first.dtype());
        return {line, is_whole_ ? first + lane + vector.as(first.dtype()) * lanes_
                                : minimum(first, line_ - lanes_) + lane};
    }
    /// How many of the vector's lanes have a column, or more if all do.
    Expr count(Expr strip, Expr vector) const { return locate(strip, vector)[2]; }
    /// The column, or the last one, where there are no lines.
    GemmTile::Column clamped(Expr column) const { return {0, minimum(column, line_ - 1)}; }

private:
    std::array<Expr, 3> locate(Expr strip, Expr vector) const {
        const Expr first = strip + vector.as(line_.dtype()) * lanes_;
        if (!pitch_) return {0, first, line_ - first};
        const Expr line = pitch_->quotient(first);
        const Expr place = pitch_->remainder(first);
        return {minimum(line, lines_ - 1), place, select(line < lines_, line_ - place, 0)};
    }

    int lanes_;
    bool is_whole_;
    bool has_whole_vectors_;
    Expr line_;
    Expr lines_;
    std::optional<Divisor> pitch_;
};

class StripWriter {
public:
    StripWriter(GemmTile& tile, const Schedule& schedule, const Target& target,
                Arguments& arguments)
        : tile_(tile),
          tiling_(*schedule.find<Tensorise>()),
          target_(target),
          lanes_(tiling_.threads_across()),
          panels_(tiling_, schedule.units_per_chunk(), tile.dtype()),
          packs_squares_(!tiling_.has_k_axes() && !tiling_.has_lines() &&
                         lanes_ == target.subgroup_size && tile.is_right_k_major()),
          strip_capacity_(strip_capacity(schedule)),
          panel_(lines_in_shared(panel_capacity())),
          waiting_(lines_in_shared(panels_.levels * strip_capacity_)),
          totals_(lines_in_shared(tiling_.block_rows)),
          rows_(arguments.size(tiling_.shape.rows)),
          strip_rows_(minimum(rows_ - tile.top(), arguments.size(tiling_.tile_rows))),
          depth_(arguments.size(panels_.depth)),
          share_(arguments.size(ceil_div(panels_.depth, tiling_.tile_rows / tiling_.block_rows))),
          columns_(tiling_, arguments),
          steps_(tiling_, arguments) {}

    void write() {
        const Expr count = (tile_.end_step() - tile_.first_step() + depth_ - 1) / depth_;
        lang::loop(0, count, 1, [&](Expr number) {
            const Expr first = tile_.first_step() + number * depth_;
            const Expr is_last = number == count - 1;
            // After the last panel, this core will most likely take the next strip.
            const Panel panel{first, minimum(first + depth_, tile_.end_step()),
                              select(is_last, tile_.first_step(), first + depth_),
                              select(is_last, strip() + tiling_.tile_columns, strip())};
            if (!is_direct()) pack(panel);
            lang::loop(0, strip_rows_, tiling_.block_rows, [&](Expr line) {
                lang::when(is_last, [&] { prefetch_epilogue(line); });
                const AccumulatorBlock sums(tiling_.block_rows, tiling_.block_columns,
                                            tile_.dtype());
                is_direct() ? multiply_directly(panel, line, sums)
                            : multiply_packed(panel, line, sums);
                const auto waiting_place = [&](Expr level, int i, int vector) {
                    return place(level * strip_capacity_ + line + i, vector);
                };
                sums.cascade(waiting_, waiting_place, number, is_last);
                lang::when(is_last, [&] { finish(tile_.top() + line, sums); });
            });
        });
    }

private:
    struct Panel {
        Expr first_step;
        Expr end_step;
        Expr next_step;
        Expr next_strip;
    };

    bool is_direct() const { return tiling_.feed == Tensorise::Feed::direct; }
    Expr strip() const { return tile_.first_column(); }

    std::int64_t strip_capacity(const Schedule& schedule) const {
        if (!target_.knows_sizes) return panels_.max_strip_rows;
        if (known_at_most(schedule.units_per_chunk(), panels_.depth)) return 1;  // no sum waits
        return std::min(panels_.max_strip_rows, room_for(tiling_.tile_rows));
    }

    std::int64_t panel_capacity() const {
        if (is_direct()) return 1;
        std::int64_t steps = tiling_.tile_k;
        if (target_.knows_sizes) steps = std::min(steps, room_for(panels_.depth));
        return packs_squares_ ? round_up(steps, lanes_) : steps;
    }

    lang::Array lines_in_shared(std::int64_t lines) const {
        return lang::shared_array(tile_.dtype(), lines * tiling_.tile_columns);
    }

    Expr place(Expr line, Expr vector) const {
        const DType dtype = rows_.dtype();
        return line.as(dtype) * tiling_.tile_columns + lang::local_id(dtype) +
               vector.as(dtype) * lanes_;
    }

    void for_each_vector_of_strip(const std::function<void(Expr)>& body) const {
        lang::loop(0, lang::constant(tiling_.block_columns, rows_.dtype()), 1, body);
    }

    // The lanes read along whichever axis is contiguous.
    void pack(const Panel& panel) {
        if (tiling_.k_axes.lane_axis || packs_squares_)
            return for_each_vector_of_strip([&](Expr vector) { pack_squares(panel, vector); });
        steps_.for_each_period(panel.first_step, panel.end_step, [&](std::span<const KStep> steps) {
            for (const KStep& step : steps) {
                for (int vector = 0; vector < tiling_.block_columns; ++vector) {
                    panel_.store(place(step.number - panel.first_step, vector),
                                 tile_.right(step, columns_.to_read(strip(), vector)));
                }
            }
        });
    }

    void pack_squares(const Panel& panel, Expr vector) {
        const Expr lane = lang::local_id(rows_.dtype());
        const auto pack_square = [&](const KStep& steps, Expr first_line, int stride) {
            Tuple square;
            for (int i = 0; i < lanes_; ++i)
                square.push_back(
                    tile_.right(steps, columns_.clamped(strip() + vector * lanes_ + i)));
            square = transposed(std::move(square), lane);
            for (int i = 0; i < lanes_; ++i)
                panel_.store(place(first_line + i * stride, vector), square[i]);
        };
        if (packs_squares_) {
            return lang::loop(panel.first_step, panel.end_step, lanes_, [&](Expr step) {
                pack_square({step + lane, lane < panel.end_step - step}, step - panel.first_step,
                            1);
            });
        }
        // Quantised weights take so few lines that they are prefetched at once.
        lang::loop(panel.next_step, panel.next_step + depth_, cache_line_bytes, [&](Expr step) {
            for (int i = 0; i < lanes_; ++i)
                tile_.prefetch_right(steps_.numbered(step),
                                     {0, panel.next_strip + vector * lanes_ + i});
        });
        steps_.for_each_period(panel.first_step, panel.end_step, [&](std::span<const KStep> steps) {
            for (const KStep& step : steps)
                pack_square(step, lang::broadcast_first(step.number) - panel.first_step,
                            tiling_.k_axes.lane_stride());
        });
    }

    // Many blocks of rows each prefetch a share of the next panel before they start, so that memory
    // is busy all the time. A few would wait for so many lines, and ask for them step by step.
    bool shares_out_prefetches() const {
        return Estimate(tiling_.tile_rows) >= min_sharing_blocks * tiling_.block_rows;
    }

    void prefetch_share(const Panel& panel, Expr line) {
        const Expr first = line / tiling_.block_rows * share_;
        lang::loop(first, minimum(first + share_, depth_), 1,
                   [&](Expr step) { prefetch_step(panel, step); });
    }

    // It asks for one step's worth of the next panel, which may be part of a square.
    void prefetch_step(const Panel& panel, Expr step) {
        const KStep ahead =
            steps_.numbered(panel.next_step + (packs_squares_ ? step & -lanes_ : step));
        if (!packs_squares_) return prefetch_vectors(panel, ahead);
        for (int vector = 0; vector < tiling_.block_columns; ++vector)
            tile_.prefetch_right(ahead,
                                 {0, panel.next_strip + (step & (lanes_ - 1)) + vector * lanes_});
    }

    void prefetch_vectors(const Panel& panel, const KStep& ahead) {
        for (int vector = 0; vector < tiling_.block_columns; ++vector)
            tile_.prefetch_right(ahead, columns_.to_read(panel.next_strip, vector),
                                 vector * lanes_);
    }

    // The rows of a block are too many streams for the hardware to foresee.
    void prefetch_epilogue(Expr line) {
        lang::loop(0, lang::constant(tiling_.block_rows, line.dtype()), 1, [&](Expr i) {
            for (int vector = 0; vector < tiling_.block_columns; ++vector)
                tile_.prefetch_epilogue(row_at(line, i), columns_.to_read(strip(), vector));
        });
    }

    // The next block's rows are short runs far apart, each of which would start with a miss.
    void prefetch_next_rows(const Panel& panel, Expr line) {
        const Estimate bytes =
            Estimate(tiling_.tile_rows) * tiling_.shape.k * Dim(bytes_of(tile_.dtype()));
        if (bytes <= max_cached_left_bytes || !tile_.is_left_k_major()) return;
        const Expr next = line + tiling_.block_rows;
        const Expr top = select(next < strip_rows_, next, 0);
        const Expr first = select(next < strip_rows_, panel.first_step, panel.next_step);
        lang::loop(first, first + depth_, cache_line_bytes / bytes_of(tile_.dtype()),
                   [&](Expr step) {
                       for (int i = 0; i < tiling_.block_rows; ++i)
                           tile_.prefetch_left(row_at(top, i), steps_.numbered(step));
                   });
    }

    // Rows past the edge repeat the last. Their sums are never stored.
    Expr row_at(Expr line, Expr i) const { return minimum(tile_.top() + line + i, rows_ - 1); }

    Tuple lefts_at(Expr line, const KStep& step) {
        Tuple lefts;
        for (int i = 0; i < tiling_.block_rows; ++i)
            lefts.push_back(tile_.left(row_at(line, i), step));
        return lefts;
    }

    void multiply_packed(const Panel& panel, Expr line, const AccumulatorBlock& sums) {
        const bool prefetches = !tiling_.k_axes.lane_axis;
        if (prefetches && shares_out_prefetches()) prefetch_share(panel, line);
        prefetch_next_rows(panel, line);
        lang::loop(0, panel.end_step - panel.first_step, 1, [&](Expr step) {
            if (prefetches && !shares_out_prefetches())
                lang::when(line == 0, [&] { prefetch_step(panel, step); });
            Tuple rights;
            for (int vector = 0; vector < tiling_.block_columns; ++vector)
                rights.push_back(panel_.load(place(step, vector)));
            sums.add_outer_product(lefts_at(line, {panel.first_step + step}), rights,
                                   tile_.multiply_adder());
        });
    }

    // Where there are enough blocks of rows, each prefetches just one vector of the strip.
    void multiply_directly(const Panel& panel, Expr line, const AccumulatorBlock& sums) {
        const int vectors = tiling_.block_columns;
        const bool takes_turns = Estimate(tiling_.tile_rows) >= vectors * tiling_.block_rows;
        const GemmTile::Column own =
            columns_.to_read(panel.next_strip, line / tiling_.block_rows % vectors);
        steps_.for_each_period(panel.first_step, panel.end_step, [&](std::span<const KStep> steps) {
            for (const KStep& step : steps) {
                const KStep ahead = steps_.moved(step, panel.first_step, panel.next_step);
                takes_turns ? tile_.prefetch_right(ahead, own) : prefetch_vectors(panel, ahead);
                add_step(line, step, sums);
            }
        });
    }

    void add_step(Expr line, const KStep& step, const AccumulatorBlock& sums) {
        Tuple rights;
        for (int vector = 0; vector < tiling_.block_columns; ++vector) {
            const GemmTile::Column column = columns_.to_read(strip(), vector);
            if (!tile_.is_coupled()) rights.push_back(tile_.right(step, column));
            for (int i = 0; i < tiling_.block_rows && tile_.is_coupled(); ++i)
                sums.add(i, vector, tile_.product(row_at(line, i), step, column));
        }
        if (!tile_.is_coupled())
            sums.add_outer_product(lefts_at(line, step), rights, tile_.multiply_adder());
    }

    // This is a loop, so that a long epilogue is not repeated for each accumulator.
    void finish(Expr top, const AccumulatorBlock& sums) {
        for (int i = 0; i < tiling_.block_rows; ++i) {
            for (int vector = 0; vector < tiling_.block_columns; ++vector)
                totals_.store(place(i, vector), sums.at(i, vector));
        }
        const auto finish_vector = [&](Expr vector, const GemmTile::Column& column) {
            lang::loop(0, minimum(rows_ - top, tiling_.block_rows), 1, [&](Expr i) {
                const Expr sum = totals_.load(place(i, vector));
                tile_.finish(top + i, true, {&column, 1}, {&sum, 1});
            });
        };
        for_each_vector_of_strip([&](Expr vector) {
            const GemmTile::Column column = columns_.at(strip(), vector);
            const Expr count = columns_.count(strip(), vector);
            lang::when(
                count >= lanes_,
                [&] {
                    finish_vector(vector, {column.line, column.place});
                },
                [&] { lang::when(count > 0, [&] { finish_vector(vector, column); }); });
        });
    }

    GemmTile& tile_;
    const Tensorise& tiling_;
    const Target& target_;
    int lanes_;
    Panels panels_;
    bool packs_squares_;
    std::int64_t strip_capacity_;
    lang::Array panel_;
    lang::Array waiting_;
    lang::Array totals_;
    Expr rows_;
    Expr strip_rows_;
    Expr depth_;
    Expr share_;  // of the next panel's steps, that each block of rows prefetches
    StripColumns columns_;
    KSteps steps_;
};

}  // namespace

void write_gemm_in_panels(GemmTile& tile, const Schedule& schedule, const Target& target,
                          Arguments& arguments) {
    StripWriter writer(tile, schedule, target, arguments);
    // The shifts, offsets and tests within a period then fold.
    if (schedule.find<Tensorise>()->k_axes.period() > 1) arguments.compile_in_small_sizes();
    writer.write();
}

}  // namespace fusile::loops
