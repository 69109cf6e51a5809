#pragma once

#include <cstdint>

namespace fusile {

enum class EliminationKind : std::uint8_t {
    cholesky,    // from the upper triangle to the upper factor; the rest is left undefined
    lu,          // of the transposed matrix; a further row takes part only in the exchanges
    substitute,  // (lower triangles, right sides) to the solutions
};

}  // namespace fusile
