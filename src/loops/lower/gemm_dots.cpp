// A GEMM of few rows whose right factor lies along K, on a CPU. The lanes go along K too, so that
// factor is read and unpacked as it lies. A group takes a vector's worth of columns, a few at a
// time, and one transposition then adds up the lanes of them all.

#include "loops/blocking.hpp"
#include "loops/lower/combine.hpp"
#include "loops/lower/gemm.hpp"

namespace fusile::loops {
namespace {

using lang::Expr;

class DotWriter {
public:
    DotWriter(GemmTile& tile, const Schedule& schedule, Arguments& arguments)
        : tile_(tile),
          tiling_(*schedule.find<Tensorise>()),
          lanes_(tiling_.tile_columns),
          panels_(tiling_, schedule.units_per_chunk(), tile.dtype()),
          waiting_(vectors_in_shared(panels_.levels * tiling_.block_rows * columns_at_once)),
          totals_(vectors_in_shared(tiling_.block_rows * lanes_)),
          rows_(arguments.size(tiling_.shape.rows)),
          columns_(arguments.size(tiling_.shape.columns)),
          end_row_(minimum(rows_, tile.top() + arguments.size(tiling_.tile_rows))),
          depth_(arguments.size(panels_.depth)),
          lane_(lang::local_id(rows_.dtype())),
          steps_(tiling_, arguments) {}

    void write() {
        lang::loop(tile_.top(), end_row_, tiling_.block_rows, [&](Expr top) {
            lang::loop(0, lang::constant(lanes_, top.dtype()), columns_at_once,
                       [&](Expr column) { multiply(top, column); });
            lang::loop(0, minimum(rows_ - top, tiling_.block_rows), 1,
                       [&](Expr i) { finish(top, i); });
        });
    }

private:
    static constexpr int columns_at_once = Tensorise::columns_of_dots;

    lang::Array vectors_in_shared(int count) const {
        return lang::shared_array(tile_.dtype(), std::int64_t{count} * lanes_);
    }
    Expr place(Expr vector) const { return vector * lanes_ + lane_; }

    void multiply(Expr top, Expr column) {
        const AccumulatorBlock sums(tiling_.block_rows, columns_at_once, tile_.dtype());
        const auto waiting_place = [&](Expr level, int i, int j) {
            return place((level * tiling_.block_rows + i) * columns_at_once + j);
        };
        const Expr count = (tile_.end_step() - tile_.first_step() + depth_ - 1) / depth_;
        lang::loop(0, count, 1, [&](Expr number) {
            const Expr first = tile_.first_step() + number * depth_;
            sums.clear();
            steps_.for_each_period(first, minimum(first + depth_, tile_.end_step()),
                                   [&](std::span<const KStep> steps) {
                                       for (const KStep& step : steps)
                                           add_step(sums, top, tile_.first_column() + column, step);
                                   });
            sums.cascade(waiting_, waiting_place, number, number == count - 1);
        });
        for (int i = 0; i < tiling_.block_rows; ++i) {
            for (int j = 0; j < columns_at_once; ++j)
                totals_.store(place(column + i * lanes_ + j), sums.at(i, j));
        }
    }

    // Rows and columns past the edge repeat the last. Their sums are never stored.
    void add_step(const AccumulatorBlock& sums, Expr top, Expr column, const KStep& step) {
        Tuple rights;
        for (int j = 0; j < columns_at_once; ++j) {
            const Expr here = minimum(column + j, columns_ - 1);
            if (step.advanced == 0) tile_.prefetch_right(step, {0, here + columns_at_once});
            rights.push_back(tile_.right(step, {0, here}));
        }
        Tuple lefts;
        for (int i = 0; i < tiling_.block_rows; ++i)
            lefts.push_back(tile_.left(minimum(top + i, rows_ - 1), step));
        sums.add_outer_product(lefts, rights, tile_.multiply_adder());
    }

    void finish(Expr top, Expr i) {
        Tuple parts;
        for (int j = 0; j < lanes_; ++j) parts.push_back(totals_.load(place(i * lanes_ + j)));
        parts = transposed(std::move(parts), lane_);
        for (int count = lanes_ / 2; count > 0; count /= 2) {
            for (int j = 0; j < count; ++j) parts[j] = parts[j] + parts[j + count];
        }
        const GemmTile::Column column{0, tile_.first_column() + lane_,
                                      lane_ < columns_ - tile_.first_column()};
        tile_.finish(top + i, true, {&column, 1}, {parts.data(), 1});
    }

    GemmTile& tile_;
    const Tensorise& tiling_;
    int lanes_;
    Panels panels_;
    lang::Array waiting_;
    lang::Array totals_;
    Expr rows_;
    Expr columns_;
    Expr end_row_;
    Expr depth_;
    Expr lane_;
    KSteps steps_;
};

}  // namespace

void write_gemm_as_dots(GemmTile& tile, const Schedule& schedule, const Target& /*target*/,
                        Arguments& arguments) {
    DotWriter writer(tile, schedule, arguments);
    arguments.compile_in_small_sizes();  // the shifts, offsets and tests within a period then fold
    writer.write();
}

}  // namespace fusile::loops
