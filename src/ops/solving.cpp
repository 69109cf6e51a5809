// Linear systems. Each has derivative rules of its own, which take a few more solves and products.

#include <algorithm>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/factorisations.hpp>
#include <fusile/joining.hpp>
#include <fusile/linalg.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "ops/elimination.hpp"
#include "ops/gathering.hpp"
#include "ops/matrices.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

bool is_large_system(const Application& x) { return !elimination::is_elementwise(x.operands); }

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

template <Tensor (*solver)(const Call&, const Tensor&, const Tensor&)>
Tensor solve_in_steps(const Application& x) {
    return is_empty(x[1]) ? x[1] : solver(x.call, x[0], x[1]);
}

template <bool is_triangular>
Tensor solution_tangent(const Application& x, const Tensor& solution,
                        std::span<const Tensor> tangents) {
    Tensor change = tangents[1];
    if (tangents[0].has_value()) {
        const Tensor shift = matmul(is_triangular ? tril(tangents[0]) : tangents[0], solution);
        change = change.has_value() ? change - shift : -shift;
    }
    return add_composite(x.call, x.composite, std::array{x[0], change});
}

template <bool is_triangular>
std::vector<Tensor> solution_cotangents(const Application& x, const Tensor& solution,
                                        const Tensor& cotangent) {
    const Tensor of_sides =
        is_triangular ? solve_triangular(matrix_transpose(x[0]), cotangent, {.upper = true})
                      : solve(matrix_transpose(x[0]), cotangent);
    const Tensor of_matrices = matmul(-of_sides, matrix_transpose(solution));
    return {is_triangular ? tril(of_matrices) : of_matrices, of_sides};
}

graph::TensorType cholesky_type(const Application& x) {
    square_matrices(x.call, x[0]);
    return wide_matrices(x.call, x[0]);
}

Tensor cholesky_in_steps(const Application& x) {
    return is_empty(x[0]) ? x[0] : elimination::cholesky(x.call, x[0]);
}

Tensor identity_beside(const Tensor& matrices) {
    return eye(matrices.dim(-1), {.dtype = matrices.dtype()}, matrices.device());
}

Tensor cholesky_tangent(const Application& /*x*/, const Tensor& l,
                        std::span<const Tensor> tangents) {
    const Tensor inner =
        solve_triangular(l, adjoint(solve_triangular(l, hermitian_part(tangents[0]))));
    return matmul(l, tril(inner) - inner * identity_beside(l) * 0.5);
}

graph::TensorType lu_type(const Application& x) {
    graph::TensorType type = cholesky_type(x);
    type.shape.end()[-2] += 1;
    return type;
}

Tensor lu_in_steps(const Application& x) {
    const graph::TensorType type = lu_type(x);
    return is_empty(x[0]) ? zeros(type.shape, type.dtype, x[0].device())
                          : elimination::lu(x.call, x[0]);
}

Lu unpacked(const Call& call, const Tensor& result) {
    const Dim& order = result.dim(-1);
    const Tensor packed = narrow(result, -2, 0, order);
    return {astype(real(call.detach(squeeze(narrow(result, -2, order, 1), -2))), int64),
            tril(packed, -1) + identity_beside(packed), triu(packed)};
}

Tensor lu_tangent(const Application& x, const Tensor& result, std::span<const Tensor> tangents) {
    const auto [permutation, l, u] = unpacked(x.call, result);
    const Tensor left = solve_triangular(
        l, take_along_unchecked(x.call, tangents[0], expand_dims(permutation, -1), -2));
    const Tensor inner =
        matrix_transpose(solve_triangular(matrix_transpose(u), matrix_transpose(left)));
    std::vector<Padding> widths(result.ndim());
    widths.end()[-2].after = 1;
    return pad(matmul(l, tril(inner, -1)) + matmul(triu(inner), u), widths);
}

// These two take (matrices, right sides), with the same batch axes.
const auto& solve_op = graph::define_composite({.name = "solve",
                                                .least_operands = 2,
                                                .result_type = solution_type,
                                                .decompose = solve_in_steps<elimination::solve>,
                                                .is_stored = is_large_system,
                                                .jvp = solution_tangent<false>,
                                                .vjp = solution_cotangents<false>});
const auto& solve_lower_op =
    graph::define_composite({.name = "solve_lower",
                             .least_operands = 2,
                             .result_type = solution_type,
                             .decompose = solve_in_steps<elimination::solve_lower>,
                             .is_stored = is_large_system,
                             .jvp = solution_tangent<true>,
                             .vjp = solution_cotangents<true>});
// The lower factor.
const auto& cholesky_op = graph::define_composite({.name = "cholesky",
                                                   .result_type = cholesky_type,
                                                   .decompose = cholesky_in_steps,
                                                   .is_stored = is_large_system,
                                                   .jvp = cholesky_tangent});
// As `elimination::lu` gives it.
const auto& lu_op = graph::define_composite({.name = "lu",
                                             .result_type = lu_type,
                                             .decompose = lu_in_steps,
                                             .is_stored = always_stored,
                                             .jvp = lu_tangent});

// Calls `solver` with matrices and right sides of one dtype and one batch shape.
template <class Solver>
Tensor solve_with(const Call& call, const Operand& a, const Operand& b, const Solver& solver) {
    const Tensor& matrices = a.tensor(call.op());
    const Tensor& given = b.tensor(call.op());
    require_ndim(call, matrices, 2);
    require_ndim(call, given, 1);
    const Tensor sides = given.ndim() == 1 ? expand_dims(given, 1) : given;
    const Dim& rows = matrices.dim(-2);
    if (sides.dim(-2) != rows) {
        fail<ShapeError>("{}: shape {} has {} rows, and shape {} has {}", call.op(),
                         format_shape(matrices.dims()), rows, format_shape(given.dims()),
                         sides.dim(-2));
    }
    const DType dtype = as_float(common_dtype(call, {&a, &b}));
    const Dims batch =
        broadcast_shapes(call.op(), {matrices.dims().begin(), matrices.dims().end() - 2},
                         {sides.dims().begin(), sides.dims().end() - 2});
    const auto prepared = [&](const Tensor& x, Dims shape) {
        shape.insert(shape.end(), {rows, x.dim(-1)});
        return call.expand(call.cast(x, widened(dtype)), shape);
    };
    Tensor x;
    if (matrices.ndim() == 2 && !batch.empty() && !elimination::is_elementwise({&matrices, 1})) {
        // One matrix is factorised once, for the right sides of the whole batch.
        const Tensor beside = moveaxis(sides, -2, 0);
        Dims shape = beside.dims();
        shape[0] = matrices.dim(-1);
        const Tensor columns =
            call.reshape(beside, {rows, element_count(std::span(shape).subspan(1))});
        x = moveaxis(call.reshape(solver(prepared(matrices, {}), prepared(columns, {})), shape), 0,
                     -2);
    } else {
        x = solver(prepared(matrices, batch), prepared(sides, batch));
    }
    return call.cast(given.ndim() == 1 ? squeeze(x, -1) : x, dtype);
}

}  // namespace

Tensor solve(const Operand& a, const Operand& b) {
    const Call call("solve", a);
    square_matrices(call, a);
    return solve_with(call, a, b, [&](const Tensor& matrices, const Tensor& sides) {
        return add_composite(call, {&solve_op}, std::array{matrices, sides});
    });
}

// An upper triangle is a lower one with its rows and its columns in reverse order.
Tensor solve_triangular(const Operand& a, const Operand& b, TriangularOptions options) {
    const Call call("solve_triangular", a);
    square_matrices(call, a);
    const auto oriented = [&](const Tensor& x, const Axes& axes) {
        return options.upper ? flip(x, axes) : x;
    };
    return solve_with(call, a, b, [&](const Tensor& matrices, const Tensor& sides) {
        const Tensor triangle =
            options.unit_diagonal ? where(identity_beside(matrices) != 0, 1, matrices) : matrices;
        const std::array operands = {oriented(triangle, {-2, -1}), oriented(sides, -2)};
        return oriented(add_composite(call, {&solve_lower_op}, operands), -2);
    });
}

Tensor cholesky_solve(const Operand& factor, const Operand& b, CholeskyOptions options) {
    const Call call("cholesky_solve", factor);
    square_matrices(call, factor);
    return solve_with(call, factor, b, [&](const Tensor& given, const Tensor& sides) {
        const Tensor l = options.upper ? adjoint(given) : given;
        return solve_triangular(adjoint(l), solve_triangular(l, sides), {.upper = true});
    });
}

Tensor lstsq(const Operand& a, const Operand& b, const RankOptions& options) {
    const Call call("lstsq", a);
    return solve_with(call, a, b, [&](const Tensor& matrices, const Tensor& sides) {
        return matmul(pinv(matrices, options), sides);
    });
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

Lu lu(const Operand& a) {
    const Call call("lu", a);
    const DType dtype = as_float(square_matrices(call, a).dtype());
    const Tensor matrices = astype(a, widened(dtype));
    const auto [permutation, l, u] = unpacked(call, add_composite(call, {&lu_op}, {&matrices, 1}));
    return {permutation, call.cast(l, dtype), call.cast(u, dtype)};
}

FUSILE_FIELDS(CholeskyOptions, upper)
FUSILE_FIELDS(TriangularOptions, upper, unit_diagonal)

FUSILE_OP(solve, "a, b, /", "The `x` for which `a @ x` is `b`.");
FUSILE_OP(solve_triangular, "a, b, /", "`solve`, which reads only one triangle of `a`.");
FUSILE_OP(cholesky_solve, "factor, b, /", "`solve`, given the matrix's Cholesky factor.");
FUSILE_OP(lstsq, "a, b, /", "The shortest `x` that brings `a @ x` nearest to `b`.");
FUSILE_OP(inv, "a, /", "The inverse of each matrix.");
FUSILE_OP(cholesky, "a, /", "The triangular factor of each positive definite matrix.");
FUSILE_OP(lu, "a, / -> Lu(permutation, L, U)",
          "Triangular factors, with `a[permutation]` as `L @ U`.");

}  // namespace fusile
