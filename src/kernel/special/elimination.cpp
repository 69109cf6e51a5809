#include <utility>

#include "kernel/special/series.hpp"
#include "kernel/special/small_matrices.hpp"

namespace fusile::lang::small {
namespace {

// The columns after the square part take part in the exchanges, and the first `updated` of all
// columns in the elimination. Without `keeps_lower`, the lower factor is left in disorder.
void eliminate(Matrix& a, std::size_t updated, bool keeps_lower) {
    for (std::size_t k = 0; k < a.size(); ++k) {
        // As in LAPACK, only the first of the largest entries changes places with the diagonal.
        Expr largest = size_of(a[k][k]);
        Expr chosen = constant(k, int32);
        for (std::size_t i = k + 1; i < a.size(); ++i) {
            const Expr wins = size_of(a[i][k]) > largest;
            largest = select(wins, size_of(a[i][k]), largest);
            chosen = select(wins, i, chosen);
        }
        const Row displaced = a[k];
        for (std::size_t i = k + 1; i < a.size(); ++i) {
            const Expr is_chosen = chosen == i;
            for (std::size_t j = keeps_lower ? 0 : k; j < a[k].size(); ++j) {
                a[k][j] = select(is_chosen, a[i][j], a[k][j]);
                a[i][j] = select(is_chosen, displaced[j], a[i][j]);
            }
        }
        const Expr pivot = select(a[k][k] == 0, 1, a[k][k]);
        for (std::size_t i = k + 1; i < a.size(); ++i) {
            a[i][k] = a[i][k] / pivot;
            for (std::size_t j = k + 1; j < updated; ++j) a[i][j] = fma(-a[i][k], a[k][j], a[i][j]);
        }
    }
}

}  // namespace

Matrix lu(Matrix a) {
    const std::size_t order = a.size();
    for (std::size_t i = 0; i < order; ++i) a[i].push_back(constant(i, a[0][0].dtype()));
    eliminate(a, order, true);
    Row sources;
    for (Row& row : a) {
        sources.push_back(row.back());
        row.pop_back();
    }
    a.push_back(sources);
    return a;
}

std::vector<Matrix> determinant(const Matrix& a) {
    const Matrix factors = lu(a);
    const Row& sources = factors.back();
    Expr sign = special::number_like(1, a[0][0]);
    Expr size = sign;
    Expr is_in_range = constant(true, bool_);
    for (std::size_t i = 0; i < a.size(); ++i) {
        for (std::size_t j = 0; j < i; ++j) sign = select(sources[j] > sources[i], -sign, sign);
        sign = select(factors[i][i] == 0, 0, select(factors[i][i] < 0, -sign, sign));
        size = size * abs(factors[i][i]);
        is_in_range = is_in_range && isfinite(size) && size >= std::numeric_limits<double>::min();
    }
    const Variable log_size(log(size));
    const Variable whole_size(size);
    when(!is_in_range, [&] {
        Expr sum = log(abs(factors[0][0]));
        for (std::size_t i = 1; i < a.size(); ++i) sum = sum + log(abs(factors[i][i]));
        log_size.set(sum);
        whole_size.set(exp(sum));
    });
    const Expr unit = sign + 0.0;  // never -0
    return or_not_numbers(is_finite(a), {Matrix{{unit * whole_size.get()}}, Matrix{{unit}},
                                         Matrix{{log_size.get()}}});
}

Matrix solve(Matrix a, const Matrix& b) {
    const std::size_t order = a.size();
    for (std::size_t i = 0; i < order; ++i) a[i].insert(a[i].end(), b[i].begin(), b[i].end());
    eliminate(a, a[0].size(), false);
    Matrix x = b;
    for (std::size_t j = 0; j < b[0].size(); ++j) {
        for (std::size_t k = order; k-- > 0;) {
            Expr rest = a[k][order + j];
            for (std::size_t i = k + 1; i < order; ++i) rest = fma(-a[k][i], x[i][j], rest);
            x[k][j] = rest / a[k][k];
        }
    }
    return x;
}

Matrix solve_lower(const Matrix& a, Matrix b) {
    for (std::size_t j = 0; j < b[0].size(); ++j) {
        for (std::size_t k = 0; k < a.size(); ++k) {
            for (std::size_t i = 0; i < k; ++i) b[k][j] = fma(-a[k][i], b[i][j], b[k][j]);
            b[k][j] = b[k][j] / a[k][k];
        }
    }
    return b;
}

Matrix cholesky(Matrix a) {
    const DType dtype = a[0][0].dtype();
    for (std::size_t j = 0; j < a.size(); ++j) {
        for (std::size_t i = j; i < a.size(); ++i) {
            for (std::size_t k = 0; k < j; ++k)
                a[i][j] = fma(-a[i][k], conjugate(a[j][k]), a[i][j]);
            a[i][j] = i == j ? cast(sqrt(real_part(a[j][j])), dtype)
                             : divided(a[i][j], real_part(a[j][j]));
            if (i > j) a[j][i] = constant(0, dtype);
        }
    }
    return a;
}

}  // namespace fusile::lang::small
