// QR by Householder's reflections, with the signs that LAPACK gives.

#include <algorithm>

#include "kernel/special/series.hpp"
#include "kernel/special/small_matrices.hpp"

namespace fusile::lang::small {
namespace {

/// `1 - scale * v * transpose(v)`, where `v` has zeros before `first`, and 1 there.
struct Reflection {
    /// Leaves nothing of `column` after `place`. A column that has nothing there is not reflected.
    Reflection(Row& column, std::size_t place) : first(place) {
        Expr is_needed = constant(false, bool_);
        for (std::size_t i = first + 1; i < column.size(); ++i)
            is_needed = is_needed || column[i] != 0;
        const Expr head = column[first];
        const Expr length = length_of({column.begin() + static_cast<int>(first), column.end()});
        column[first] = select(is_needed, -copysign(length, head), head);
        scale = select(is_needed, 1 + abs(head) / length, 0);
        for (std::size_t i = first + 1; i < column.size(); ++i) {
            rest.push_back(select(is_needed, -(column[i] / column[first]) / scale, 0));
            column[i] = special::number_like(0, head);
        }
    }

    void apply(Row& column) const {
        Expr along = column[first];
        for (std::size_t i = 0; i < rest.size(); ++i)
            along = fma(rest[i], column[first + 1 + i], along);
        along = along * scale;
        column[first] = column[first] - along;
        for (std::size_t i = 0; i < rest.size(); ++i)
            column[first + 1 + i] = fma(-along, rest[i], column[first + 1 + i]);
    }

    std::size_t first;
    Expr scale = 0;
    Row rest;  // of `v`
};

}  // namespace

std::vector<Matrix> qr(const Matrix& a, bool is_complete) {
    Matrix columns = transposed(a);
    std::vector<Reflection> reflections;
    for (std::size_t k = 0; k < std::min(a.size() - 1, columns.size()); ++k) {
        const Reflection& reflection = reflections.emplace_back(columns[k], k);
        for (std::size_t j = k + 1; j < columns.size(); ++j) reflection.apply(columns[j]);
    }
    Matrix r = transposed(columns);
    Matrix basis = identity_like(a.size(), a[0][0]);
    const std::size_t width = is_complete ? a.size() : std::min(a.size(), columns.size());
    r.resize(width);
    basis.resize(width);
    for (std::size_t k = reflections.size(); k-- > 0;) {
        for (std::size_t j = k; j < width; ++j) reflections[k].apply(basis[j]);
    }
    return or_not_numbers(is_finite(a), {r, transposed(basis)});
}

}  // namespace fusile::lang::small
