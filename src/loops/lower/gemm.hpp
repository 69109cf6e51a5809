// Lowers a contraction whose schedule has `Tensorise`. Its factors and its epilogue are any terms.
#pragma once

#include "kernel/dsl/control.hpp"
#include "loops/lower/point_evaluator.hpp"

namespace fusile::loops {

/// Traces the kernel.
void write_gemm(const Nest& nest, const Schedule& schedule, const Target& target,
                const Numbering& numbering, Arguments& arguments);

/// The same for a schedule that has `SkinnyGemm`.
void write_skinny_gemm(const Nest& nest, const Schedule& schedule, const Target& target,
                       const Numbering& numbering, Arguments& arguments);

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

    /// A factor is 0 where `has_step` is false. The row must exist.
    Expr left(Expr row, Expr step, Expr has_step = true);
    Expr right(Expr step, const Column& column, Expr has_step = true);
    /// Hints that the right factor will be needed there, which may be out of range.
    void prefetch_right(Expr step, Expr column);
    /// Computes and writes what follows from the sums of neighbouring columns.
    void finish(Expr row, Expr has_row, std::span<const Column> columns,
                std::span<const Expr> sums);

    /// Whether a factor's memory is contiguous along K.
    bool is_left_k_major() const { return is_k_major(gemm_.left); }
    bool is_right_k_major() const { return is_k_major(gemm_.right); }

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
    Expr factor_at(int factor, Coordinates at, Expr step, Expr has_step);

    const Nest& nest_;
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

    void add_outer_product(std::span<const Expr> lefts, std::span<const Expr> rights) const;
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
void write_gemm_in_tiles(GemmTile& tile, const Schedule& schedule, const Target& target,
                         Arguments& arguments);

}  // namespace fusile::loops
