#pragma once

#include <cstdint>

namespace fusile {

/// The ways in which ranks exchange pieces of one size. Every collective is made of them.
enum class Exchange : std::uint8_t {
    sum,          // all-reduce: every rank gets the sum of all the pieces
    gather,       // all-gather: every rank gets all the pieces
    scatter_sum,  // reduce-scatter: each rank gets the sum of the pieces meant for it
    broadcast,    // every rank gets the root's piece
};

}  // namespace fusile
