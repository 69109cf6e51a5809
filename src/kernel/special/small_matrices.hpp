// Linear algebra on matrices so small that each entry is a value of the kernel. Exchanges are
// selects, so nothing is indexed at run time and all of it stays in registers.
#pragma once

#include <vector>

#include "kernel/dsl/expr.hpp"

namespace fusile::lang::small {

using Row = std::vector<Expr>;
using Matrix = std::vector<Row>;

// These take real and complex numbers alike.
Expr conjugate(Expr x);
Expr real_part(Expr x);
/// By a real number.
Expr divided(Expr x, Expr divisor);
/// What pivots are chosen by, as in LAPACK: the sum of the parts' magnitudes.
Expr size_of(Expr x);

/// Both factors in one matrix, and a further row with the number of the row that each came from.
Matrix lu(Matrix a);
Matrix solve(Matrix a, const Matrix& b);
/// These two read only the lower triangle.
Matrix solve_lower(const Matrix& a, Matrix b);
Matrix cholesky(Matrix a);

/// Jacobi's methods, for real matrices. Each gives the results of its Factorisation, with the
/// values as one row. They are all NaN if an entry is not finite.
std::vector<Matrix> eigh(Matrix a);
std::vector<Matrix> svd(Matrix a, bool is_complete);

}  // namespace fusile::lang::small
