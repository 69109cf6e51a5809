// Sweeps of plane rotations, until a sweep finds nothing left to rotate.

#include <utility>

#include "kernel/special/series.hpp"
#include "kernel/special/small_matrices.hpp"

namespace fusile::lang::small {
namespace {

using special::epsilon_of;
using special::number_like;

// Convergence is quadratic, so a handful is usual.
constexpr int max_sweeps = 40;

/// Divides by the power of two below the largest entry, so that no square overflows. Entries that
/// are not finite make the scale NaN, and the matrix 0.
Expr normalise(Matrix& a) {
    Expr largest = number_like(0, a[0][0]);
    for (const Row& row : a) {
        for (const Expr entry : row) largest = maximum(largest, abs(entry));
    }
    const DType dtype = largest.dtype();
    const Expr power =
        bitcast(bitcast(largest, unsigned_like(dtype)) & Number::highest(dtype).bits, dtype);
    const Expr scale = select(power > 0, power, select(largest > 0, largest, 1));
    for (Row& row : a) {
        for (Expr& entry : row) entry = select(isfinite(largest), entry / scale, 0);
    }
    return select(isfinite(largest), scale, special::not_a_number);
}

struct Rotation {
    void apply(Expr& x, Expr& y) const {
        y = fma(sine, std::exchange(x, fma(-sine, y, cosine * x)), cosine * y);
    }
    void apply(Row& x, Row& y) const {
        for (std::size_t i = 0; i < x.size(); ++i) apply(x[i], y[i]);
    }

    Expr cosine;
    Expr sine;
};

// The smaller rotation that makes [[first, off], [off, second]] diagonal.
Expr tangent_for(Expr first, Expr second, Expr off, Expr is_wanted) {
    const Expr half_gap = (second - first) / 2;
    const Expr radius = sqrt(fma(half_gap, half_gap, off * off));
    return select(is_wanted, off / (half_gap + select(half_gap < 0, -radius, radius)), 0);
}

Rotation with_tangent(Expr tangent) {
    const Expr cosine = 1 / sqrt(fma(tangent, tangent, 1));
    return {cosine, tangent * cosine};
}

/// `rotate(p, q)` changes the two matrices, and says whether it had to. Returns whether they
/// settled.
Expr sweep(Matrix& a, Matrix& vectors,
           const std::function<Expr(std::size_t, std::size_t)>& rotate) {
    std::vector<Expr*> entries;
    std::vector<Variable> state;
    for (Matrix* matrix : {&a, &vectors}) {
        for (Row& row : *matrix) {
            for (Expr& entry : row) state.emplace_back(*entries.emplace_back(&entry));
        }
    }
    const auto read_state = [&] {
        for (std::size_t i = 0; i < state.size(); ++i) *entries[i] = state[i].get();
    };
    const Variable has_rotated(constant(true, bool_));
    special::iterate(true, int32, [&](Expr number) {
        read_state();
        Expr any = constant(false, bool_);
        for (std::size_t p = 0; p < vectors.size(); ++p) {
            for (std::size_t q = p + 1; q < vectors.size(); ++q) any = rotate(p, q) || any;
        }
        for (std::size_t i = 0; i < state.size(); ++i) state[i].set(*entries[i]);
        has_rotated.set(any);
        return !any || number == max_sweeps;
    });
    read_state();
    return !has_rotated.get();
}

// An odd-even transposition sort, in which the matrices' rows go with their keys.
void sort_by_keys(Row& keys, bool is_descending, std::initializer_list<Matrix*> matrices) {
    for (std::size_t round = 0; round < keys.size(); ++round) {
        for (std::size_t i = round % 2; i + 1 < keys.size(); i += 2) {
            const Expr swaps = is_descending ? keys[i] < keys[i + 1] : keys[i + 1] < keys[i];
            const auto exchange = [&](Expr& x, Expr& y) {
                y = select(swaps, std::exchange(x, select(swaps, y, x)), y);
            };
            exchange(keys[i], keys[i + 1]);
            for (Matrix* rows : matrices) {
                for (std::size_t j = 0; j < (*rows)[i].size(); ++j)
                    exchange((*rows)[i][j], (*rows)[i + 1][j]);
            }
        }
    }
}

std::vector<Matrix> finished(std::vector<Matrix> results, Expr scale, Expr has_settled) {
    for (Expr& value : results[0][0]) value = value * scale;
    return or_not_numbers(has_settled && !isnan(scale), std::move(results));
}

// An orthonormal basis, as rows, whose first ones have the directions of these orthogonal columns.
// Givens's rotations find it even where a column is 0.
Matrix basis_along(const Matrix& columns) {
    Matrix r = transposed(columns);
    Matrix basis = identity_like(r.size(), r[0][0]);
    for (std::size_t j = 0; j < columns.size(); ++j) {
        for (std::size_t i = j + 1; i < r.size(); ++i) {
            const Expr length = length_of({r[j][j], r[i][j]});
            const Expr is_needed =
                r[i][j] != 0 && length > 1e-30 * (is_double(length) ? 1e-260 : 1);
            const Rotation rotation{select(is_needed, r[j][j] / length, 1),
                                    select(is_needed, -r[i][j] / length, 0)};
            rotation.apply(r[j], r[i]);
            rotation.apply(basis[j], basis[i]);
        }
        for (Expr& entry : basis[j]) entry = select(r[j][j] < 0, -entry, entry);
    }
    return basis;
}

}  // namespace

std::vector<Matrix> eigh(Matrix a) {
    const std::size_t order = a.size();
    for (std::size_t i = 0; i < order; ++i) a[i].erase(a[i].begin() + i + 1, a[i].end());
    const auto at = [&](std::size_t i, std::size_t j) -> Expr& {
        return a[std::max(i, j)][std::min(i, j)];
    };
    const Expr scale = normalise(a);
    Matrix vectors = identity_like(order, scale);
    const Expr has_settled = sweep(a, vectors, [&](std::size_t p, std::size_t q) {
        const Expr off = at(p, q);
        const Expr is_wanted = abs(off) > epsilon_of(off) * epsilon_of(off);
        const Expr tangent = tangent_for(a[p][p], a[q][q], off, is_wanted);
        const Rotation rotation = with_tangent(tangent);
        a[p][p] = fma(-tangent, off, a[p][p]);
        a[q][q] = fma(tangent, off, a[q][q]);
        at(p, q) = number_like(0, off);
        for (std::size_t i = 0; i < order; ++i) {
            if (i != p && i != q) rotation.apply(at(i, p), at(i, q));
        }
        rotation.apply(vectors[p], vectors[q]);
        return abs(tangent) > epsilon_of(off);
    });
    Row values;
    for (const Row& row : a) values.push_back(row.back());
    sort_by_keys(values, false, {&vectors});
    return finished({{values}, transposed(vectors)}, scale, has_settled);
}

// Hestenes's one-sided method turns the columns until they are orthogonal.
std::vector<Matrix> svd(Matrix a, bool is_complete) {
    if (a.size() < a[0].size()) {
        const std::vector<Matrix> of_tall = svd(transposed(a), is_complete);
        return {of_tall[0], transposed(of_tall[2]), transposed(of_tall[1])};
    }
    const Expr scale = normalise(a);
    const double epsilon = epsilon_of(scale);
    Matrix columns = transposed(a);
    Matrix vh = identity_like(columns.size(), scale);
    const Expr has_settled = sweep(columns, vh, [&](std::size_t p, std::size_t q) {
        const Expr first = dot(columns[p], columns[p]);
        const Expr second = dot(columns[q], columns[q]);
        const Expr off = dot(columns[p], columns[q]);
        // A column that is nothing but rounding would be turned for ever.
        const Expr is_wanted = abs(off) > 4 * epsilon * sqrt(first * second) &&
                               minimum(first, second) > epsilon * epsilon * epsilon;
        const Rotation rotation = with_tangent(tangent_for(first, second, off, is_wanted));
        rotation.apply(columns[p], columns[q]);
        rotation.apply(vh[p], vh[q]);
        return is_wanted;
    });
    Row values;
    for (const Row& column : columns) values.push_back(length_of(column));
    sort_by_keys(values, true, {&columns, &vh});
    Matrix basis = basis_along(columns);
    if (!is_complete) basis.erase(basis.begin() + std::ssize(columns), basis.end());
    return finished({{values}, transposed(basis), vh}, scale, has_settled);
}

}  // namespace fusile::lang::small
