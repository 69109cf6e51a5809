// Right-looking blocked elimination, in place. Each block of pivots takes a kernel for its panel,
// one for a triangular solve, and one that updates the rest. Positions are arguments, so each of
// the three is compiled once.
//
// Factors are kept transposed, as LAPACK has them. A panel's columns are then rows in memory, along
// which the lanes go in every kernel but the one that exchanges rows.

#include <algorithm>

#include "kernel/special/small_matrices.hpp"
#include "schedule/templates/template_op.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;
using lang::small::conjugate;

// Of a thread's tile of the update. They fill half of AVX2's registers.
constexpr int update_rows = 4;
constexpr int update_vectors = 2;
constexpr int update_group_on_gpu = 64;

/// One matrix of a batch.
class MatrixView {
public:
    MatrixView(lang::Array array, Expr matrix, const Dims& shape, Arguments& arguments)
        : array_(array),
          width_(arguments.size(shape[2])),
          start_(matrix * arguments.size(shape[1] * shape[2])) {}

    Expr width() const { return width_; }
    Expr load(Expr row, Expr column, Expr enabled = true) const {
        return array_.load(start_ + row * width_ + column, enabled);
    }
    void store(Expr row, Expr column, Expr value, Expr enabled = true) const {
        array_.store(start_ + row * width_ + column, value, enabled);
    }

private:
    lang::Array array_;
    Expr width_;
    Expr start_;
};

class Eliminator {
    using Kind = EliminationKind;

public:
    Eliminator(const TemplateOp& op, const graph::Elimination& elimination)
        : op_(op),
          kind_(elimination.kind),
          block_(elimination.block),
          work_(op.results()[0]),
          shape_(op.layout(kind_ == Kind::substitute ? 1 : 0).shape),
          order_(shape_[kind_ == Kind::substitute ? 1 : 2].value()),
          lanes_(op.is_on_cpu() ? op.target().subgroup_size
                                : std::min(update_group_on_gpu, op.target().max_group_size)) {
        if (kind_ == Kind::lu) pivots_ = op.temporary(int32, shape_[0] * block_);
    }

    void plan() const {
        copy_operand();
        if (try_library(op_, {kind_, block_})) return;
        for (std::int64_t first = 0; first < order_; first += block_) {
            const bool is_last = first + block_ == order_;
            if (kind_ == Kind::cholesky) factor_diagonal(first);
            if (kind_ == Kind::lu) factor_panel(first);
            if (kind_ != Kind::cholesky || !is_last) solve_block(first);
            if (!is_last) update_rest(first);
        }
    }

private:
    TemplateKernel kernel(const char* name, const Dim& groups_each, int group_size,
                          const Estimate& work) const {
        TemplateKernel kernel{
            .name = name,
            .schedule = fmt::format("blocked elimination, {} pivots at a time", block_),
            .groups = shape_[0] * groups_each,
            .group_size = group_size,
            .work = Estimate(shape_[0]) * work,
            .writes = {work_}};
        if (kind_ == Kind::substitute) kernel.reads = {op_.operands()[0]};
        return kernel;
    }

    MatrixView view(const Bindings& bound, Expr matrix) const {
        return {bound.writes[0], matrix, shape_, bound.arguments};
    }

    // Gives the lower factor's entry, whichever way the operand holds it.
    std::function<Expr(Expr, Expr)> lower_factor(const Bindings& bound, const MatrixView& work,
                                                 Expr matrix) const {
        if (kind_ == Kind::cholesky)
            return [=](Expr i, Expr j) { return conjugate(work.load(j, i)); };
        const MatrixView factor =
            kind_ == Kind::lu
                ? work
                : MatrixView(bound.reads[0], matrix, op_.layout(0).shape, bound.arguments);
        return [=](Expr i, Expr j) { return factor.load(i, j); };
    }

    void copy_operand() const {
        const int group_size = cooperating_group_size(op_.target());
        const TemplateKernel copy{.name = "copy",
                                  .schedule = "elementwise",
                                  .groups = ceil_div(work_.size, group_size),
                                  .group_size = group_size,
                                  .work = 4 * Estimate(work_.size),
                                  .reads = {op_.operands().back()},
                                  .writes = {work_}};
        op_.launch(copy, [&](const Bindings& bound) {
            const Expr place = bound.group() * group_size + bound.local();
            const Expr exists = place < bound.arguments.size(work_.size);
            bound.writes[0].store(place, bound.reads[0].load(place, exists), exists);
        });
    }

    // The rows stay unscaled until the end, so that a step needs just one barrier.
    void factor_diagonal(std::int64_t first) const {
        const int threads =
            op_.is_on_cpu() ? lanes_ : std::min(block_ * block_, op_.target().max_group_size);
        const int across = std::min(threads, block_);
        op_.launch(
            kernel("cholesky_diagonal", 1, threads, block_ * block_ * block_),
            [&](const Bindings& bound) {
                const MatrixView work = view(bound, bound.group());
                const Expr k = bound.arguments.size(first);
                const lang::Array tile = lang::shared_array(work_.dtype, block_ * block_);
                const auto at = [&](Expr i, Expr j) { return tile.load(i * block_ + j); };
                const auto pivot = [&](Expr i) { return lang::small::real_part(at(i, i)); };
                const auto for_rows_from = [&](Expr top,
                                               const std::function<void(Expr, Expr)>& body) {
                    const Expr local = bound.local();
                    lang::loop(threads > across ? top + local / across : top, block_,
                               threads / across, [&](Expr i) {
                                   for (int j = 0; j < block_; j += across)
                                       body(i, (threads > across ? local % across : local) + j);
                               });
                };
                const Expr zero = bound.arguments.literal(0);
                for_rows_from(zero, [&](Expr i, Expr j) {
                    tile.store(i * block_ + j, work.load(k + i, k + j));
                });
                lang::barrier();
                lang::loop(zero, block_ - 1, 1, [&](Expr t) {
                    for_rows_from(t + 1, [&](Expr i, Expr j) {
                        const Expr factor = lang::small::divided(conjugate(at(t, i)), pivot(t));
                        tile.store(i * block_ + j, fma(-factor, at(t, j), at(i, j)));
                    });
                    lang::barrier();
                });
                for_rows_from(zero, [&](Expr i, Expr j) {
                    const Expr root = sqrt(pivot(i));
                    work.store(k + i, k + j,
                               select(i == j, cast(root, work_.dtype),
                                      lang::small::divided(at(i, j), root)));
                });
            });
    }

    /// The largest entry that a thread has seen, and its place. Of equals, the first wins.
    struct Candidate {
        Candidate(DType real, Expr first) : size(lang::constant(-1, real)), place(first) {}

        void offer(Expr other_size, Expr other_place) const {
            const Expr wins =
                other_size > size.get() || (other_size == size.get() && other_place < place.get());
            size.set(select(wins, other_size, size.get()));
            place.set(select(wins, other_place, place.get()));
        }

        lang::Variable size;
        lang::Variable place;
    };

    // Every thread gets the place of the group's best candidate.
    Expr elect(const Candidate& own, const Bindings& bound, int threads) const {
        const int width = op_.target().subgroup_size;
        const auto among_subgroup = [&] {
            for (int bit = 1; bit < width; bit *= 2) {
                const Expr size = lang::shuffle_xor(own.size.get(), bit);
                own.offer(size, lang::shuffle_xor(own.place.get(), bit));
            }
        };
        among_subgroup();
        if (threads == width)
            return op_.is_on_cpu() ? lang::broadcast_first(own.place.get()) : own.place.get();
        const lang::Array sizes = lang::shared_array(own.size.get().dtype(), threads / width);
        const lang::Array places = lang::shared_array(own.place.get().dtype(), threads / width);
        sizes.store(bound.local() / width, own.size.get(), bound.local() % width == 0);
        places.store(bound.local() / width, own.place.get(), bound.local() % width == 0);
        lang::barrier();
        const Expr other = bound.local() % width % (threads / width);
        own.offer(sizes.load(other), places.load(other));
        among_subgroup();
        return own.place.get();
    }

    // One group has the whole panel, because each pivot depends on all of its column.
    void factor_panel(std::int64_t first) const {
        const int width = op_.target().subgroup_size;
        const std::int64_t most =
            op_.is_on_cpu() ? width : std::min({op_.target().max_group_size, width * width, 512});
        const auto threads =
            static_cast<int>(std::min(round_up(order_, width), most / width * width));
        TemplateKernel panel = kernel("lu_panel", 1, threads,
                                      static_cast<double>(3 * block_ * block_ * (order_ - first)));
        panel.writes.push_back(pivots_);
        panel.iterations = 2 * block_ * ceil_div(order_, threads);
        panel.shares_through_memory = true;
        op_.launch(panel, [&](const Bindings& bound) {
            const MatrixView work = view(bound, bound.group());
            const Expr k = bound.arguments.size(first);
            const Expr local = bound.local();
            const lang::Array pivot_row = lang::shared_array(work_.dtype, block_);
            const auto for_rows_from = [&](Expr top, const std::function<void(Expr, Expr)>& body) {
                lang::loop(top, work.width(), threads,
                           [&](Expr i) { body(i + local, i + local < work.width()); });
            };
            lang::loop(bound.arguments.literal(0), block_, 1, [&](Expr c) {
                const Expr diagonal = k + c;
                const Candidate best(real_like(work_.dtype), diagonal);
                for_rows_from(diagonal, [&](Expr i, Expr exists) {
                    best.offer(
                        select(exists, lang::small::size_of(work.load(diagonal, i, exists)), -2),
                        i);
                });
                const Expr chosen = elect(best, bound, threads);
                bound.writes[1].store(bound.group() * block_ + c, cast(chosen, int32), local == 0);
                lang::barrier();
                lang::loop(local, block_, threads, [&](Expr j) {
                    const Expr entry = work.load(k + j, chosen);
                    work.store(k + j, chosen, work.load(k + j, diagonal));
                    work.store(k + j, diagonal, entry);
                    pivot_row.store(j, entry);
                });
                lang::barrier();
                const Expr pivot = select(pivot_row.load(c) == 0, 1, pivot_row.load(c));
                for_rows_from(diagonal + 1, [&](Expr i, Expr exists) {
                    const Expr factor = work.load(diagonal, i, exists) / pivot;
                    eliminate_row(work, k, c, i, exists, factor, pivot_row);
                    work.store(diagonal, i, factor, exists);
                });
                lang::barrier();
            });
        });
    }

    // A GPU must start all its loads before the first store, or it would wait for each in turn.
    void eliminate_row(const MatrixView& work, Expr k, Expr c, Expr i, Expr exists, Expr factor,
                       const lang::Array& pivot_row) const {
        if (op_.is_on_cpu()) {
            return lang::loop(c + 1, block_, 1, [&](Expr j) {
                work.store(k + j, i, fma(-factor, pivot_row.load(j), work.load(k + j, i, exists)),
                           exists);
            });
        }
        std::vector<Expr> entries;
        for (int j = 1; j < block_; ++j) entries.push_back(work.load(k + j, i, exists && c < j));
        for (int j = 1; j < block_; ++j)
            work.store(k + j, i,
                       fma(-factor, pivot_row.load(lang::constant(j, c.dtype())), entries[j - 1]),
                       exists && c < j);
    }

    // Each thread solves for one column. In an LU that is a row of the memory, and the thread also
    // exchanges its entries as the panel has.
    void solve_block(std::int64_t first) const {
        const std::int64_t skipped = kind_ == Kind::cholesky ? first + block_ : 0;
        const Dim columns = kind_ == Kind::lu ? shape_[1] : shape_[2];
        const Dim groups_each = ceil_div(columns - skipped, lanes_);
        TemplateKernel solve = kernel("solve_block", groups_each, lanes_,
                                      Estimate(columns - skipped) * (2 * block_ * block_));
        if (kind_ == Kind::lu) solve.reads = {pivots_};
        op_.launch(solve, [&](const Bindings& bound) {
            const Divisor groups = bound.arguments.divisor(groups_each);
            const Expr matrix = groups.quotient(bound.group());
            const Expr j = bound.arguments.size(skipped) +
                           groups.remainder(bound.group()) * lanes_ + bound.local();
            const MatrixView work = view(bound, matrix);
            const Expr k = bound.arguments.size(first);
            Expr exists = j < bound.arguments.size(columns);
            if (kind_ == Kind::lu) {
                const Expr is_outside = exists && (j < k || j >= k + block_);
                lang::loop(bound.arguments.literal(0), block_, 1, [&](Expr c) {
                    const Expr chosen = cast(bound.reads[0].load(matrix * block_ + c), c.dtype());
                    const Expr entry = work.load(j, chosen, is_outside);
                    work.store(j, chosen, work.load(j, k + c, is_outside), is_outside);
                    work.store(j, k + c, entry, is_outside);
                });
                exists = j >= k + block_ && j < work.width();
            }
            const auto lower = lower_factor(bound, work, matrix);
            std::vector<Expr> x;
            for (int t = 0; t < block_; ++t) {
                Expr rest =
                    kind_ == Kind::lu ? work.load(j, k + t, exists) : work.load(k + t, j, exists);
                for (int s = 0; s < t; ++s)
                    rest = fma(-(kind_ == Kind::lu ? lower(k + s, k + t) : lower(k + t, k + s)),
                               x[s], rest);
                x.push_back(kind_ == Kind::lu ? rest : rest / lower(k + t, k + t));
            }
            for (int t = 0; t < block_; ++t)
                kind_ == Kind::lu ? work.store(j, k + t, x[t], exists)
                                  : work.store(k + t, j, x[t], exists);
        });
    }

    void update_rest(std::int64_t first) const {
        const std::int64_t next = first + block_;
        const std::int64_t skipped = kind_ == Kind::substitute ? 0 : next;
        const int vectors =
            kind_ == Kind::substitute && Estimate(shape_[2]) <= lanes_ ? 1 : update_vectors;
        const Dim tiles_across = ceil_div(shape_[2] - skipped, lanes_ * vectors);
        const Dim tiles = (order_ - next) / update_rows * tiles_across;
        const TemplateKernel update =
            kernel("update_rest", tiles, lanes_,
                   Estimate(tiles) * (block_ * update_rows * vectors * lanes_));
        op_.launch(update, [&](const Bindings& bound) {
            const Divisor of_matrix = bound.arguments.divisor(tiles);
            const Divisor of_row = bound.arguments.divisor(tiles_across);
            const Expr matrix = of_matrix.quotient(bound.group());
            const Expr tile = of_matrix.remainder(bound.group());
            const Expr k = bound.arguments.size(first);
            const Expr top = k + block_ + of_row.quotient(tile) * update_rows;
            const Expr left =
                bound.arguments.size(skipped) + of_row.remainder(tile) * (lanes_ * vectors);
            const MatrixView work = view(bound, matrix);
            const auto lower = lower_factor(bound, work, matrix);
            const auto column = [&](int vector) { return left + vector * lanes_ + bound.local(); };

            // Of a Hermitian matrix, only the upper triangle is needed.
            const Expr is_needed = kind_ == Kind::cholesky ? left + lanes_ * vectors > top
                                                           : lang::constant(true, bool_);
            lang::when(is_needed, [&] {
                std::vector<lang::Variable> sums;
                for (int i = 0; i < update_rows * vectors; ++i)
                    sums.emplace_back(lang::constant(0, work_.dtype));
                constexpr int unrolled = 4;
                lang::loop(k, k + block_, unrolled, [&](Expr start) {
                    for (int t = 0; t < unrolled; ++t) {
                        for (int v = 0; v < vectors; ++v) {
                            const Expr right =
                                work.load(start + t, column(v), column(v) < work.width());
                            for (int i = 0; i < update_rows; ++i)
                                sums[i * vectors + v].set(fma(lower(top + i, start + t), right,
                                                              sums[i * vectors + v].get()));
                        }
                    }
                });
                std::vector<Expr> rest;
                for (int i = 0; i < update_rows * vectors; ++i)
                    rest.push_back(work.load(top + i / vectors, column(i % vectors),
                                             column(i % vectors) < work.width()) -
                                   sums[i].get());
                for (int i = 0; i < update_rows * vectors; ++i)
                    work.store(top + i / vectors, column(i % vectors), rest[i],
                               column(i % vectors) < work.width());
            });
        });
    }

    const TemplateOp& op_;
    Kind kind_;
    int block_;
    Storage work_;
    Dims shape_;  // of the work
    std::int64_t order_;
    int lanes_;
    Storage pivots_;  // of the block in hand
};

}  // namespace

void plan_elimination(const TemplateOp& op, const graph::Elimination& elimination) {
    Eliminator(op, elimination).plan();
}

}  // namespace fusile::schedule
