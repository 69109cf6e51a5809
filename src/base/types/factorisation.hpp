#pragma once

#include <cstdint>

namespace fusile {

/// Each names its results. Where no vectors are wanted, only the first is given.
enum class Factorisation : std::uint8_t {
    determinant,  // the determinant, its sign, and the log of its size
    qr,           // r, q
    svd,          // s, u, vh
    eigh,         // eigenvalues, eigenvectors
    eig,          // likewise, of a complex matrix
    cofactors,    // the determinant's gradient, which a singular matrix has too
};

enum class Vectors : std::uint8_t { none, reduced, complete };

}  // namespace fusile
