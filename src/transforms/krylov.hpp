// The iterations of the Krylov methods, without derivatives.
#pragma once

#include <fusile/solvers.hpp>

#include "api/call.hpp"

namespace fusile::transforms {

enum class KrylovMethod : std::uint8_t { cg, bicgstab, gmres };

struct KrylovLimits {
    double rtol;
    double atol;
    Dim max_iterations;
    std::int64_t restart;
};

struct KrylovSystem {
    sparse::LinearOperator a;
    sparse::LinearOperator preconditioner;
    Tensor b;
    Tensor start;
};

sparse::Solution iterate_to_solution(const Call& call, KrylovMethod method,
                                     const KrylovSystem& system, const KrylovLimits& limits);

}  // namespace fusile::transforms
