#include "kernel/special/small_matrices.hpp"

#include "kernel/special/series.hpp"

namespace fusile::lang::small {
namespace {

using special::number_like;

Expr imaginary_part(Expr x) { return apply_op(ir::Op::imag, {x}); }

}  // namespace

Expr real_part(Expr x) { return is_complex(x.dtype()) ? apply_op(ir::Op::real, {x}) : x; }

Expr conjugate(Expr x) {
    return is_complex(x.dtype()) ? apply_op(ir::Op::complex, {real_part(x), -imaginary_part(x)})
                                 : x;
}

Expr divided(Expr x, Expr divisor) {
    if (!is_complex(x.dtype())) return x / divisor;
    return apply_op(ir::Op::complex, {real_part(x) / divisor, imaginary_part(x) / divisor});
}

Expr size_of(Expr x) {
    return is_complex(x.dtype()) ? abs(real_part(x)) + abs(imaginary_part(x)) : abs(x);
}

Matrix identity_like(std::size_t order, Expr model) {
    Matrix x(order, Row(order, number_like(0, model)));
    for (std::size_t i = 0; i < order; ++i) x[i][i] = number_like(1, model);
    return x;
}

Matrix transposed(const Matrix& a) {
    Matrix x(a[0].size());
    for (const Row& row : a) {
        for (std::size_t j = 0; j < row.size(); ++j) x[j].push_back(row[j]);
    }
    return x;
}

Expr dot(const Row& a, const Row& b) {
    Expr sum = a[0] * b[0];
    for (std::size_t i = 1; i < a.size(); ++i) sum = fma(a[i], b[i], sum);
    return sum;
}

Expr length_of(const Row& x) {
    Expr largest = abs(x[0]);
    for (const Expr entry : x) largest = maximum(largest, abs(entry));
    Row scaled;
    for (const Expr entry : x) scaled.push_back(entry / select(largest > 0, largest, 1));
    return largest * sqrt(dot(scaled, scaled));
}

Expr is_finite(const Matrix& a) {
    Expr all = constant(true, bool_);
    for (const Row& row : a) {
        for (const Expr entry : row) all = all && isfinite(entry);
    }
    return all;
}

std::vector<Matrix> or_not_numbers(Expr is_valid, std::vector<Matrix> results) {
    for (Matrix& matrix : results) {
        for (Row& row : matrix) {
            for (Expr& entry : row) entry = select(is_valid, entry, special::not_a_number);
        }
    }
    return results;
}

}  // namespace fusile::lang::small
