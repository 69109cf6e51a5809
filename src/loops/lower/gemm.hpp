// Lowers a contraction whose schedule has `Tensorise`. Its factors and its epilogue are any terms.
#pragma once

#include "kernel/dsl/control.hpp"
#include "loops/lower/k_steps.hpp"

namespace fusile::loops {

inline constexpr std::int64_t cache_line_bytes = 64;

/// Traces the kernel.
void write_gemm(const Nest& nest, const Schedule& schedule, const Target& target,
                const Numbering& numbering, Arguments& arguments);

/// The same for a schedule that has `SkinnyGemm`.
void write_skinny_gemm(const Nest& nest, const Schedule& schedule, const Target& target,
                       const Numbering& numbering, Arguments& arguments);

/// `sum + left * right`, as a GEMM means it.
using MultiplyAdd = lang::Expr (*)(lang::Expr left, lang::Expr right, lang::Expr sum);

/// One group's share of a GEMM: a tile of one product, over a chunk of K.
class GemmTile {
public:
    using Expr = lang::Expr;

    GemmTile(const Nest& nest, const Schedule& schedule, const Target& target,
             const Numbering& numbering, Arguments& arguments);

    /// A column, as a line of `Tensorise::line` columns and a place in that.
    struct Column {
        Expr line;
        Expr place;
        Expr exists = true;
    };

    /// A factor is 0 where the step does not exist. The row must exist.
    Expr left(Expr row, const KStep& step);
    Expr right(const KStep& step, const Column& column);
    /// A coupled GEMM has this in the place of those two.
    Expr product(Expr row, const KStep& step, const Column& column);
    bool is_coupled() const { return gemm_.is_coupled; }
    /// Hints that the right factor will be needed there, which may be out of range. The column is
    /// `offset` past another that is asked for, and perhaps in the same cache line.
    void prefetch_right(const KStep& step, const Column& column, int offset = 0);
    /// The same for a left factor that is a load, and for what `finish` reads and writes.
    void prefetch_left(Expr row, const KStep& step);
    void prefetch_epilogue(Expr row, const Column& column);
    MultiplyAdd multiply_adder() const;
    /// Computes and writes what follows from the sums of neighbouring columns.
    void finish(Expr row, Expr has_row, std::span<const Column> columns,
                std::span<const Expr> sums);

    /// Whether a factor's memory is contiguous along K.
    bool is_left_k_major() const { return is_k_major(gemm_.left); }
    bool is_right_k_major() const { return is_k_major(gemm_.right); }

    /// Makes it each of a persistent group's tiles in turn.
    void visit_in_bands(const Schedule& schedule, Arguments& arguments,
                        const std::function<void()>& visit);

    const Nest& nest() const { return nest_; }
    const lang::Array& buffer_of(int term) const { return terms_.buffer_of(term); }
    Expr batch() const { return place_.batch; }
    DType dtype() const { return nest_.terms[gemm_.sum].dtype; }
    Expr top() const { return place_.top; }
    /// It counts the padding at the end of each line.
    Expr first_column() const { return place_.first_column; }
    Expr first_step() const { return place_.first_step; }
    Expr end_step() const { return place_.end_step; }

private:
    struct Place {
        Expr chunk;
        Expr batch;
        Expr top;
        Expr first_column;
        Expr first_step;
        Expr end_step;
    };

    static Place locate(const Schedule& schedule, Arguments& arguments);
    bool is_k_major(int factor) const;
    void prefetch(int term, const Coordinates& at);
    Coordinates with_step(Coordinates at, const KStep& step) const;
    Expr factor_at(int factor, const Coordinates& at, const KStep& step);

    const Nest& nest_;
    bool has_prefetches_;
    Gemm gemm_;
    Place place_;
    PointEvaluator terms_;
};

/// A block of accumulators in registers.
class AccumulatorBlock {
public:
    using Expr = lang::Expr;

    /// Starts the accumulators at zero.
    AccumulatorBlock(int rows, int columns, DType dtype);

    void add_outer_product(std::span<const Expr> lefts, std::span<const Expr> rights,
                           MultiplyAdd step = multiply_add) const;
    void add(int row, int column, Expr x) const { sums_[row][column].set(at(row, column) + x); }
    Expr at(int row, int column) const { return sums_[row][column].get(); }
    void clear() const;

    /// Gives the index at which the partial sum of a row and a column is kept at each level.
    using Place = std::function<Expr(Expr level, int row, int column)>;

    /// Merges the accumulators, which hold the sums of block number `block` of K, with the partial
    /// sums of the earlier blocks in `waiting`. After the last block, the accumulators hold the
    /// totals.
    void cascade(const lang::Array& waiting, const Place& place, Expr block, Expr is_last) const;

private:
    void for_each(
        const std::function<void(const lang::Variable&, int row, int column)>& visit) const;

    std::vector<std::vector<lang::Variable>> sums_;
};

// The CPU's and the GPU's parts of `write_gemm`.
void write_gemm_in_panels(GemmTile& tile, const Schedule& schedule, const Target& target,
                          Arguments& arguments);
void write_gemm_as_dots(GemmTile& tile, const Schedule& schedule, const Target& target,
                        Arguments& arguments);
void write_gemm_in_tiles(GemmTile& tile, const Schedule& schedule, const Target& target,
                         Arguments& arguments);
void write_gemm_in_warpgroups(GemmTile& tile, const Schedule& schedule, const Target& target,
                              Arguments& arguments);

}  // namespace fusile::loops
