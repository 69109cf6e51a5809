#pragma once

#include <cstdint>

namespace fusile {

/// The comments list each one's results. If no vectors are wanted, only the first is computed.
enum class Factorisation : std::uint8_t {
    determinant,  // the determinant, its sign, and the log of its magnitude
    qr,           // r, q
    svd,          // s, u, vh
    eigh,         // eigenvalues, eigenvectors
    eig,          // the same, of a complex matrix
    cofactors,    // the determinant's gradient, which a singular matrix has too
};

enum class Vectors : std::uint8_t { none, reduced, complete };

}  // namespace fusile
