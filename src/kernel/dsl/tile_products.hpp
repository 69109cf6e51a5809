// Products of 16-bit tiles by a warpgroup, which is four warps with 16 rows each. They are wgmma on
// Hopper, and ldmatrix and mma on other tensor cores. Both lay their registers out alike.
#pragma once

#include <variant>

#include "kernel/dsl/memory.hpp"
#include "kernel/ir/tile_product.hpp"

namespace fusile::lang {

/// Part of a swizzled tile in shared memory, from some row on.
struct TileRows {
    /// The row is a multiple of 8.
    TileRows from_row(Expr row) const { return {array, rows, start + row * ir::panel_columns}; }
    /// The column is a multiple of 64.
    TileRows from_column(Expr column) const { return {array, rows, start + column * rows}; }
    /// Where the piece of 16 bytes lies that starts at this column.
    Expr index_of(Expr row, Expr column) const {
        return start + ir::swizzled(ir::offset_in_tile(rows, row, column));
    }

    Array array;
    int rows;  // of the whole tile
    Expr start;
};

/// One tile for each stage of a pipeline.
class SharedTiles {
public:
    SharedTiles(DType dtype, int rows, int columns, int stages);

    static int padded(int columns);
    static std::int64_t bytes(int rows, int columns) { return 2 * rows * padded(columns); }

    TileRows operator[](Expr stage) const { return {array_, rows_, stage.as(int32) * size_}; }

private:
    int rows_;
    int size_;
    Array array_;
};

/// The broadcast tells the compiler that it is the same across a warp.
Expr warpgroup_id();

/// A thread's share of a warpgroup's 64 rows of sums. It has two rows that are 8 apart, and in each
/// 8 columns two neighbours.
class Accumulator {
public:
    explicit Accumulator(int columns);
    explicit Accumulator(const Array& declared);

    /// Which of the thread's two rows its `i`th sum is in.
    static constexpr int half_of(int i) { return i / 2 % 2; }
    static Expr row(int half);
    static Expr column(int i);

    int size() const { return size_; }
    Expr operator[](int i) const { return array_.load(i); }
    void set(int i, Expr value) const { array_.store(i, value); }
    void clear() const;
    /// As the left operand of another product.
    std::vector<Expr> rounded(DType dtype) const;

    const Array& array() const { return array_; }

private:
    int size_;
    Array array_;
};

/// 64 rows, in shared memory or in words that are laid out as `Accumulator::rounded` gives them.
using LeftOperand = std::variant<TileRows, std::vector<Expr>>;

/// Each product may still be running when it returns. Until `wait`, nothing may touch its sums or
/// write its tiles.
class TileProducts {
public:
    explicit TileProducts(const Features& features) : is_native_(features.warpgroup_products) {}

    /// Whether words may be a left operand in each pass of a loop. With wgmma, CUDA 13.0's ptxas
    /// can give their registers to other values after the first pass.
    bool can_keep_operands() const { return !is_native_; }

    /// sums = left @ right.T, over `depth` columns of each.
    void set_to_dot_products(const Accumulator& sums, const LeftOperand& left,
                             const TileRows& right, int depth) const;
    /// sums += left @ right.
    void add_product(const Accumulator& sums, std::vector<Expr> left, const TileRows& right) const;
    /// The same over `depth` steps, which are the columns of a tile that is K-major, and else its
    /// rows. It needs wgmma, and may follow another product into the same sums with no wait.
    void add_product(const Accumulator& sums, const TileRows& left, bool is_left_k_major,
                     const TileRows& right, bool is_right_k_major, int depth) const;
    /// Waits for these sums. The `later` products that started after theirs may go on.
    void wait(const Accumulator& sums, int later = 0) const;

private:
    void multiply(const Accumulator& sums, const LeftOperand& left, const TileRows& right,
                  int depth, int flags) const;

    bool is_native_;
};

}  // namespace fusile::lang
