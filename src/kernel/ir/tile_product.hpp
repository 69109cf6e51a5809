// The operands of `multiply_tiles`, and how a tile lies in shared memory.
//
// A tile of 16-bit floats is cut into panels of 64 columns, which follow each other. Within a row
// of a panel, the pieces of 16 bytes are permuted by the row's number, so that the pieces of one
// column fall into different banks. This is the hardware's 128-byte swizzle.
#pragma once

#include <optional>

#include "kernel/ir/kernel.hpp"

namespace fusile::ir {

inline constexpr int warpgroup_size = 128;
inline constexpr int warpgroup_rows = 64;
/// The depth of one instruction of the tensor cores.
inline constexpr int product_step = 16;

inline constexpr int panel_columns = 64;
inline constexpr int piece_columns = 8;
/// The swizzle repeats after this many bytes, so a tile starts at a multiple of it.
inline constexpr int tile_alignment = 1024;

/// An element's distance from a tile's first, before the swizzle.
template <class Integer>
Integer offset_in_tile(int tile_rows, Integer row, Integer column) {
    return column / panel_columns * (tile_rows * panel_columns) + row * panel_columns +
           column % panel_columns;
}

template <class Integer>
Integer swizzled(Integer index) {
    return index ^ (index >> 3 & 7 * piece_columns);
}

struct TileProduct {
    /// The bits of the instruction's `detail`.
    enum Flag : std::uint8_t {
        accumulates = 1,
        /// The right tile's rows are summed over. Otherwise its columns are.
        sums_right_rows = 2,
        left_is_tile = 4,
        sums_left_rows = 8,
    };

    /// Three operands: two constants, and the index of the first element that is used.
    struct Tile {
        std::uint64_t array;
        int rows;
        std::size_t start_operand;
    };

    /// The operands are the depth, which is a constant, the right tile, and the left tile. In place
    /// of that there may be four words for each step, laid out as for `multiply_blocks`.
    TileProduct(const Kernel& kernel, const Instruction& instruction)
        : columns(static_cast<int>(2 * kernel.arrays[instruction.immediate].length)),
          depth(static_cast<int>(kernel[instruction.operands[0]].immediate)),
          flags(instruction.detail) {
        const auto tile_at = [&](std::size_t first) {
            return Tile{kernel[instruction.operands[first]].immediate,
                        static_cast<int>(kernel[instruction.operands[first + 1]].immediate),
                        first + 2};
        };
        right = tile_at(1);
        if (has(left_is_tile)) left = tile_at(first_of_left);
    }

    bool has(Flag flag) const { return (flags & flag) != 0; }

    /// Of the right operand's element, from the first.
    int right_offset(int step, int column) const {
        return has(sums_right_rows) ? offset_in_tile(right.rows, step, column)
                                    : offset_in_tile(right.rows, column, step);
    }

    int left_offset(int row, int step) const {
        const int rows = left.value().rows;
        return has(sums_left_rows) ? offset_in_tile(rows, step, row)
                                   : offset_in_tile(rows, row, step);
    }

    static constexpr std::size_t first_of_left = 4;

    int columns;
    int depth;
    int flags;
    Tile right = {};
    std::optional<Tile> left;
};

}  // namespace fusile::ir
