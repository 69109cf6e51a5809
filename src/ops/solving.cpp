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

Tensor from_entries(const Entries& entries, const Dims& shape) {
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
    return from_entries(b, sides.dims());
}

// Gauss and Jordan's elimination, on the matrices with their right sides beside them.
Tensor solve_by_columns(const Call& call, const Tensor& matrices, const Tensor& sides) {
    const std::int64_t order = matrices.dim(-1).value();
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
    return narrow(system, -1, order, sides.dim(-1));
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
    return from_entries(l, matrices.dims());
}

Tensor factor_by_columns(const Call& call, Tensor rest) {
    const Tensor row = call.positions(rest, rest.ndim() - 2);
    const Tensor column = call.positions(rest, rest.ndim() - 1);
    for (std::int64_t k = 0; k < rest.dim(-1).value(); ++k) {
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

bool is_small_system(const Application& x) {
    return std::ranges::all_of(x.operands, [](const Tensor& matrices) {
        return known_at_most(matrices.dim(-1), max_unrolled_order);
    });
}

bool is_large_system(const Application& x) { return !is_small_system(x); }

graph::TensorType solution_type(const Application& x) {
    graph::TensorType type = wide_matrices(x.call, x[1]);
    require_dtype(x.call, square_matrices(x.call, x[0]), type.dtype);
    if (!std::equal(type.shape.begin(), type.shape.end() - 1, x[0].dims().begin(),
                    x[0].dims().end() - 1)) {
        fail<ShapeError>("{}: shapes {} and {} differ on more than the last axis", x.call.op(),
                         format_shape(x[0].dims()), format_shape(type.shape));
    }
    return type;
}

Tensor solve_in_steps(const Application& x) {
    if (is_empty(x[1])) return x[1];
    return is_small_system(x) ? solve_by_entries(x[0], x[1]) : solve_by_columns(x.call, x[0], x[1]);
}

graph::TensorType cholesky_type(const Application& x) {
    square_matrices(x.call, x[0]);
    return wide_matrices(x.call, x[0]);
}

Tensor cholesky_in_steps(const Application& x) {
    if (is_empty(x[0])) return x[0];
    const Tensor matrices = awaits_transform(x.operands) ? with_hermitian_tangent(x[0]) : x[0];
    return is_small_system(x) ? factor_by_entries(matrices) : factor_by_columns(x.call, matrices);
}

// (matrices, right sides), with the same batch axes.
const auto& solve_op = graph::define_composite({.name = "solve",
                                                .least_operands = 2,
                                                .result_type = solution_type,
                                                .decompose = solve_in_steps,
                                                .is_stored = is_large_system});
// The lower factor.
const auto& cholesky_op = graph::define_composite({.name = "cholesky",
                                                   .result_type = cholesky_type,
                                                   .decompose = cholesky_in_steps,
                                                   .is_stored = is_large_system});

}  // namespace

Tensor solve(const Operand& a, const Operand& b) {
    const Call call("solve", a);
    const Tensor& matrices = square_matrices(call, a);
    const Tensor& given = b.tensor(call.op());
    require_ndim(call, given, 1);
    const Tensor sides = given.ndim() == 1 ? expand_dims(given, 1) : given;
    const Dim& order = matrices.dim(-1);
    if (sides.dim(-2) != order) {
        fail<ShapeError>("solve: shape {} has {} rows, and shape {} has {}",
                         format_shape(matrices.dims()), order, format_shape(given.dims()),
                         sides.dim(-2));
    }
    const DType dtype = as_float(common_dtype(call, {&a, &b}));
    const Dims batch =
        broadcast_shapes(call.op(), {matrices.dims().begin(), matrices.dims().end() - 2},
                         {sides.dims().begin(), sides.dims().end() - 2});
    const auto prepared = [&](const Tensor& x) {
        Dims shape = batch;
        shape.insert(shape.end(), {order, x.dim(-1)});
        return call.expand(call.cast(x, widened(dtype)), shape);
    };
    const Tensor x =
        add_composite(call, {&solve_op}, std::array{prepared(matrices), prepared(sides)});
    return call.cast(given.ndim() == 1 ? squeeze(x, -1) : x, dtype);
}

Tensor inv(const Operand& a) {
    const Call call("inv", a);
    const Tensor& matrices = square_matrices(call, a);
    return solve(a,
                 eye(matrices.dim(-1), {.dtype = as_float(matrices.dtype())}, matrices.device()));
}

Tensor cholesky(const Operand& a, CholeskyOptions options) {
    const Call call("cholesky", a);
    const DType dtype = as_float(square_matrices(call, a).dtype());
    const auto oriented = [&](const Tensor& x) { return options.upper ? matrix_transpose(x) : x; };
    const Tensor matrices = oriented(astype(a, widened(dtype)));
    return call.cast(oriented(add_composite(call, {&cholesky_op}, {&matrices, 1})), dtype);
}

FUSILE_FIELDS(CholeskyOptions, upper)

FUSILE_OP(solve, "a, b, /", "The `x` for which `a @ x` is `b`.");
FUSILE_OP(inv, "a, /", "The inverse of each matrix.");
FUSILE_OP(cholesky, "a, /", "The triangular factor of each positive definite matrix.");

}  // namespace fusile
