// The smallest matrices are worked on entry by entry, each entry being a tensor over the batch, so
// all of it is elementwise. Larger ones are updated whole, once for each column.

#include <algorithm>

#include <fusile/creation.hpp>
#include <fusile/custom_rules.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/indexing.hpp>
#include <fusile/joining.hpp>
#include <fusile/linalg.hpp>
#include <fusile/math.hpp>
#include <fusile/reductions.hpp>

#include "api/promotion.hpp"
#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "ops/matrices.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

constexpr std::int64_t max_unrolled_order = 4;

Tensor from_entries(const Entries& entries, const Shape& shape) {
    std::vector<Tensor> all;
    for (const auto& row : entries) all.insert(all.end(), row.begin(), row.end());
    return reshape(stack(all, -1), shape);
}

Tensor solve_by_entries(const Tensor& matrices, const Tensor& sides) {
    Entries a = entries_of(matrices);
    Entries b = entries_of(sides);
    const std::size_t order = a.size();
    const auto exchange = [](const Tensor& swaps, Tensor& upper, Tensor& lower) {
        lower = where(swaps, std::exchange(upper, where(swaps, lower, upper)), lower);
    };
    for (std::size_t k = 0; k < order; ++k) {
        for (std::size_t i = k + 1; i < order; ++i) {
            const Tensor swaps = abs(a[i][k]) > abs(a[k][k]);
            for (std::size_t j = k; j < order; ++j) exchange(swaps, a[k][j], a[i][j]);
            for (std::size_t j = 0; j < b[k].size(); ++j) exchange(swaps, b[k][j], b[i][j]);
        }
        for (std::size_t i = k + 1; i < order; ++i) {
            const Tensor factor = -a[i][k] / a[k][k];
            for (std::size_t j = k + 1; j < order; ++j) a[i][j] = fma(factor, a[k][j], a[i][j]);
            for (std::size_t j = 0; j < b[k].size(); ++j) b[i][j] = fma(factor, b[k][j], b[i][j]);
        }
    }
    for (std::size_t k = order; k-- > 0;) {
        for (std::size_t j = 0; j < b[k].size(); ++j) {
            for (std::size_t i = k + 1; i < order; ++i) b[k][j] -= a[k][i] * b[i][j];
            b[k][j] /= a[k][k];
        }
    }
    return from_entries(b, sides.shape());
}

// Gauss and Jordan's elimination, on the matrices with their right sides beside them.
Tensor solve_by_columns(const Call& call, const Tensor& matrices, const Tensor& sides) {
    const std::int64_t order = matrices.shape(-1);
    Tensor system = concat({matrices, sides}, -1);
    const Tensor row = call.positions(system, system.ndim() - 2);
    for (std::int64_t k = 0; k < order; ++k) {
        const Tensor best =
            argmax(where(row >= k, abs(narrow(system, -1, k, 1)), -1), -2, keepdims);
        const Tensor chosen = take_along_axis(system, best, -2, {IndexMode::clamp});
        const Tensor pivot_row = chosen / narrow(chosen, -1, k, 1);
        const Tensor swapped = where(row == best, narrow(system, -2, k, 1), system);
        system = where(row == k, pivot_row, swapped - narrow(swapped, -1, k, 1) * pivot_row);
    }
    return narrow(system, -1, order, sides.shape(-1));
}

Tensor factor_by_entries(const Tensor& matrices) {
    Entries l = entries_of(matrices);
    for (std::size_t j = 0; j < l.size(); ++j) {
        for (std::size_t i = j; i < l.size(); ++i) {
            for (std::size_t k = 0; k < j; ++k) l[i][j] -= l[i][k] * conj(l[j][k]);
            l[i][j] = i == j ? sqrt(real(l[j][j])) : l[i][j] / l[j][j];
            if (i > j) l[j][i] = zeros_like(l[i][j]);
        }
    }
    return from_entries(l, matrices.shape());
}

Tensor factor_by_columns(const Call& call, Tensor rest) {
    const Tensor row = call.positions(rest, rest.ndim() - 2);
    const Tensor column = call.positions(rest, rest.ndim() - 1);
    for (std::int64_t k = 0; k < rest.shape(-1); ++k) {
        const Tensor line = narrow(rest, -1, k, 1);
        const Tensor root = sqrt(real(narrow(line, -2, k, 1)));
        const Tensor factor = where(row > k, line / root, where(row == k, root, 0));
        rest = where(column > k, rest - factor * adjoint(factor), where(column == k, factor, rest));
    }
    return rest;
}

Tensor with_hermitian_tangent(const Tensor& matrices) {
    return custom_jvp([](const Tensor& a) { return a; },
                      [](const Tensor&, const Tensor&, const Tensor& da) {
                          return hermitian_part(da);
                      })(matrices);
}

}  // namespace

Tensor solve(const Operand& a, const Operand& b) {
    const Call call("solve", a);
    const Tensor& matrices = square_matrices(call, a);
    const Tensor& given = b.tensor(call.op());
    require_ndim(call, given, 1);
    const Tensor sides = given.ndim() == 1 ? expand_dims(given, 1) : given;
    const std::int64_t order = matrices.shape(-1);
    if (sides.shape(-2) != order) {
        fail<ShapeError>("solve: shape {} has {} rows, and shape {} has {}",
                         format_shape(matrices.shape()), order, format_shape(given.shape()),
                         sides.shape(-2));
    }
    const DType dtype = as_float(common_dtype(call, {&a, &b}));
    const Shape batch =
        broadcast_shapes(call.op(), {matrices.shape().begin(), matrices.shape().end() - 2},
                         {sides.shape().begin(), sides.shape().end() - 2})
            .values();
    const auto prepared = [&](const Tensor& x) {
        Shape shape = batch;
        shape.insert(shape.end(), {order, x.shape(-1)});
        return call.expand(call.cast(x, widened(dtype)), shape);
    };
    Tensor x = prepared(sides);
    if (x.size() > 0) {
        x = std::max(order, x.shape(-1)) <= max_unrolled_order
                ? solve_by_entries(prepared(matrices), x)
                : solve_by_columns(call, prepared(matrices), x);
    }
    return call.cast(given.ndim() == 1 ? squeeze(x, -1) : x, dtype);
}

Tensor inv(const Operand& a) {
    const Call call("inv", a);
    const Tensor& matrices = square_matrices(call, a);
    return solve(a,
                 eye(matrices.shape(-1), {.dtype = as_float(matrices.dtype())}, matrices.device()));
}

Tensor cholesky(const Operand& a, CholeskyOptions options) {
    const Call call("cholesky", a);
    const DType dtype = as_float(square_matrices(call, a).dtype());
    const auto turned = [&](const Tensor& x) { return options.upper ? matrix_transpose(x) : x; };
    Tensor matrices = turned(astype(a, widened(dtype)));
    if (matrices.size() == 0) return call.cast(matrices, dtype);
    if (awaits_transform({&matrices, 1})) matrices = with_hermitian_tangent(matrices);
    return call.cast(
        turned(matrices.shape(-1) <= max_unrolled_order ? factor_by_entries(matrices)
                                                        : factor_by_columns(call, matrices)),
        dtype);
}

FUSILE_FIELDS(CholeskyOptions, upper)

FUSILE_OP(solve, "a, b, /", "The `x` for which `a @ x` is `b`.");
FUSILE_OP(inv, "a, /", "The inverse of each matrix.");
FUSILE_OP(cholesky, "a, /", "The triangular factor of each positive definite matrix.");

}  // namespace fusile
