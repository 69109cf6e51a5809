#pragma once

#include <cstdint>

namespace fusile {

/// The ways in which ranks trade pieces of one size. Every collective is made of them.
enum class Exchange : std::uint8_t {
    sum,          // a piece from each, and their sum to all
    gather,       // a piece from each, and all the pieces to all
    scatter_sum,  // a piece from each for each, and to each the sum of those for it
    broadcast,    // the root's piece to all
};

}  // namespace fusile
