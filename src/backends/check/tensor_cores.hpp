// What a tensor core does with the registers of a subgroup of 32.
#pragma once

#include <cstdint>
#include <functional>

#include "base/types/number.hpp"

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

}  // namespace fusile::check
