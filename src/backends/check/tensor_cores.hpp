// What tensor cores do with the registers of a subgroup of 32, and of a warpgroup.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "base/types/number.hpp"
#include "kernel/ir/tile_product.hpp"

namespace fusile::check {

/// A place in an 8 x 8 block of 16-bit numbers. A lane holds two neighbours of one row in a word.
struct BlockPlace {
    int row;
    int column;
};

constexpr BlockPlace place_in_block(int lane, int half) { return {lane / 4, lane % 4 * 2 + half}; }

/// Gives an operand of `multiply_blocks` in some lane of the subgroup.
using SubgroupOperands = std::function<std::uint64_t(int operand, int lane)>;

/// Element `element` of what `multiply_blocks` gives the lane.
inline Number sum_of_block_product(DType operand_dtype, int lane, int element,
                                   const SubgroupOperands& operand) {
    constexpr int first_right = 4;
    constexpr int first_sum = 6;
    const auto [row, column] = place_in_block(lane, element % 2);
    const auto at = [&](int word, int line, int step) {
        return Number::from_bits(operand_dtype,
                                 operand(word, line * 4 + step % 8 / 2) >> 16 * (step % 2))
            .as_double();
    };
    double sum = Number{float32, operand(first_sum + element, lane)}.as_double();
    for (int step = 0; step < 16; ++step)
        sum += at(element / 2 + step / 8 * 2, row, step) * at(first_right + step / 8, column, step);
    return Number::from(sum, float32);
}

constexpr std::uint64_t permuted_bytes(std::uint64_t bytes, std::uint64_t choices) {
    std::uint64_t word = 0;
    for (int i = 0; i < 4; ++i) word |= (bytes >> 8 * (choices >> 4 * i & 7) & 0xff) << 8 * i;
    return word;
}

inline std::uint64_t fma_of_pairs(DType dtype, std::uint64_t a, std::uint64_t b, std::uint64_t c) {
    const auto half = [&](int shift) {
        const auto of = [&](std::uint64_t word) {
            return Number::from_bits(dtype, word >> shift).as_double();
        };
        return Number::from(of(a) * of(b) + of(c), dtype).bits << shift;
    };
    return half(0) | half(16);
}

/// Where a thread of a warpgroup has its `i`th sum, or the `i`th half of a left operand's words.
constexpr BlockPlace place_in_tile(int thread, int i) {
    const auto [row, column] = place_in_block(thread % 32, i % 2);
    return {thread / 32 * 16 + i / 2 % 2 * 8 + row, i / 4 * 8 + column};
}

/// The operands of one warpgroup's `multiply_tiles`, each with the summed axis last.
struct TileOperands {
    explicit TileOperands(const ir::TileProduct& product)
        : depth(product.depth),
          left(static_cast<std::size_t>(ir::warpgroup_rows) * depth),
          right(static_cast<std::size_t>(product.columns) * depth) {}

    double dot_product(BlockPlace place) const {
        double sum = 0;
        for (int step = 0; step < depth; ++step)
            sum += left[place.row * depth + step] * right[place.column * depth + step];
        return sum;
    }

    int depth;
    std::vector<double> left;
    std::vector<double> right;
};

}  // namespace fusile::check
