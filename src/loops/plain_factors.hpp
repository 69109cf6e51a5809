// Finds the factors of a GEMM that TMA can fetch as they lie in memory.
#pragma once

#include <array>
#include <optional>

#include "loops/nest.hpp"

namespace fusile::loops {

/// Matrices of 16-bit floats with aligned, contiguous rows, which are only widened.
struct PlainFactor {
    int load;  // a term
    bool is_k_major;
    /// (batches, lines, steps of K) if it is K-major, and else (batches, steps, lines).
    graph::Layout matrices;
};

/// Returns the left and the right factor, if the nest is a GEMM and both are plain.
std::optional<std::array<PlainFactor, 2>> find_plain_factors(const Nest& nest);

/// Whether a tensor map can describe these 16-bit elements.
bool suits_tensor_map(const graph::Layout& layout);

}  // namespace fusile::loops
