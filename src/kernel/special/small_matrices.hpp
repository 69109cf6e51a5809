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

Matrix identity_like(std::size_t order, Expr model);
Matrix transposed(const Matrix& a);

// These take real numbers.
Expr dot(const Row& a, const Row& b);
/// The entries are scaled first, so that their squares stay in range.
Expr length_of(const Row& x);
Expr is_finite(const Matrix& a);
/// With NaN for every entry, unless `is_valid`.
std::vector<Matrix> or_not_numbers(Expr is_valid, std::vector<Matrix> results);

/// Both factors in one matrix, and a further row with the number of the row that each came from.
Matrix lu(Matrix a);
Matrix solve(Matrix a, const Matrix& b);
/// These two read only the lower triangle.
Matrix solve_lower(const Matrix& a, Matrix b);
Matrix cholesky(Matrix a);

/// For float64. Each gives the results of its Factorisation, with the values as one row. They are
/// all NaN if an entry is not finite.
std::vector<Matrix> determinant(const Matrix& a);
std::vector<Matrix> qr(const Matrix& a, bool is_complete);
std::vector<Matrix> eigh(Matrix a);
std::vector<Matrix> svd(Matrix a, bool is_complete);

}  // namespace fusile::lang::small
