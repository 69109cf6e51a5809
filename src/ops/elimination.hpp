// Factors and solutions by elimination, in the form that suits their sizes. The operands have one
// dtype and one batch shape, and are not empty.
#pragma once

#include "api/call.hpp"

namespace fusile::elimination {

/// Whether such operands fuse as elementwise ops do.
bool is_elementwise(std::span<const Tensor> operands);

/// Both factors in one matrix, and a further row with the number of the row that each came from.
Tensor lu(const Call& call, const Tensor& a);
Tensor solve(const Call& call, const Tensor& a, const Tensor& b);
/// These two read only the lower triangle.
Tensor solve_lower(const Call& call, const Tensor& a, const Tensor& b);
Tensor cholesky(const Call& call, const Tensor& a);

}  // namespace fusile::elimination
