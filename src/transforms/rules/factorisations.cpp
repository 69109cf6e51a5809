// Each rule is a JVP, and the VJP is its transpose. The vectors' tangents divide by the gaps
// between the values, so they exist only where the values are distinct.

#include <fusile/creation.hpp>
#include <fusile/factorisations.hpp>
#include <fusile/linalg.hpp>
#include <fusile/reductions.hpp>

#include "ops/matrices.hpp"
#include "transforms/rules/rules.hpp"

namespace fusile::transforms {
namespace {

Tensor on_diagonal(const Tensor& matrices) {
    return eye(matrices.dim(-1), {.dtype = bool_}, matrices.device());
}

// Divides each entry by its column's value minus its row's, and puts zeros on the diagonal.
Tensor over_gaps(const Tensor& matrices, const Tensor& values) {
    const Tensor gaps = expand_dims(values, -2) - expand_dims(values, -1);
    return matrices * where(on_diagonal(gaps), 0, reciprocal(where(on_diagonal(gaps), 1, gaps)));
}

Tensors determinant_tangents(const Step& step, const Tensors& factors, const Tensor& da) {
    const Tensor& a = step.operands[0];
    const Tensor cofactors = step.call.add(
        graph::Factorise{Factorisation::cofactors, Vectors::reduced}, {&a, 1}, {type_of(a)});
    const Tensor growth = sum(matrix_transpose(inv(a)) * da, {-2, -1});
    return {sum(cofactors * da, {-2, -1}), factors[1] * (growth - real(growth)), real(growth)};
}

// Between the singular vectors the matrix is diagonal, and each second derivative of its
// determinant is the product of all the values but two.
Tensors cofactor_tangents(const Call& call, const Tensor& a, const Tensor& da) {
    const auto [u, s, vh] = svd(a);
    const Tensor p = matmul(adjoint(u), matmul(da, adjoint(vh)));
    const Tensor k = call.positions(s, s.ndim() - 1);
    const Tensor is_left_out = k == reshape(k, {-1, 1}) || k == reshape(k, {-1, 1, 1});
    const Tensor others = prod(where(is_left_out, 1, expand_dims(s, {-3, -2})), -1);
    const Tensor on =
        sum(where(on_diagonal(p), 0, others * expand_dims(diagonal(p), -2)), -1, keepdims);
    const Tensor inner = where(on_diagonal(p), on, -others * matrix_transpose(p));
    return {matmul(conj(u), matmul(inner, conj(vh))) * expand_dims(det(u) * det(vh), {-2, -1})};
}

Tensors qr_tangents(const Tensor& r, const Tensor& q, const Tensor& da) {
    const Tensor x = matmul(da, inv(r));
    const Tensor c = matmul(adjoint(q), x);
    const Tensor turn = tril(c, -1) - adjoint(tril(c, -1)) + where(on_diagonal(c), c - real(c), 0);
    return {matmul(c - turn, r), matmul(q, turn - c) + x};
}

Tensors svd_tangents(const Tensor& s, const Tensor& u, const Tensor& v, const Tensor& da) {
    const Tensor p = matmul(adjoint(u), matmul(da, v));
    const Tensor by_column = expand_dims(s, -2);
    const auto turn = [&](const Tensor& scaled) {
        return over_gaps(scaled + adjoint(scaled), s * s);
    };
    Tensor left_turn = turn(p * by_column);
    if (is_complex(p.dtype())) left_turn += where(on_diagonal(p), p - real(p), 0) / by_column;
    Tensor du = matmul(u, left_turn);
    Tensor dv = matmul(v, turn(p * expand_dims(s, -1)));
    if (u.dim(-2) > s.dim(-1)) du += (matmul(da, v) - matmul(u, p)) / by_column;
    if (v.dim(-2) > s.dim(-1)) dv += (matmul(adjoint(da), u) - matmul(v, adjoint(p))) / by_column;
    return {real(diagonal(p)), du, adjoint(dv)};
}

Tensors eigh_tangents(const Tensor& values, const Tensor& v, const Tensor& da) {
    const Tensor p = matmul(adjoint(v), matmul(hermitian_part(da), v));
    return {real(diagonal(p)), matmul(v, over_gaps(p, values))};
}

// The vectors keep their lengths.
Tensors eig_tangents(const Tensor& values, const Tensor& v, const Tensor& da) {
    const Tensor p = matmul(inv(v), matmul(da, v));
    const Tensor dv = matmul(v, over_gaps(p, values));
    return {diagonal(p), dv - v * sum(conj(v) * dv, -2, keepdims)};
}

Tensors factor_tangents(const Step& step, const Tensors& factors, const Tensor& da) {
    const auto [kind, vectors] = step.as<graph::Factorise>();
    const bool is_wide_qr = kind == Factorisation::qr && da.dim(-2) < da.dim(-1);
    if (is_wide_qr || (vectors == Vectors::complete && da.dim(-2) != da.dim(-1))) {
        fail<ValueError>("{} at {} has no derivative for shape {}: {}", step.call.op(),
                         to_string(step.call.origin().site), format_shape(da.dims()),
                         is_wide_qr ? "it has fewer rows than columns"
                                    : "the full factors are not unique; ask for the reduced ones");
    }
    switch (kind) {
    case Factorisation::determinant: return determinant_tangents(step, factors, da);
    case Factorisation::cofactors: return cofactor_tangents(step.call, step.operands[0], da);
    case Factorisation::qr: return qr_tangents(factors[0], factors[1], da);
    case Factorisation::svd: return svd_tangents(factors[0], factors[1], adjoint(factors[2]), da);
    case Factorisation::eigh: return eigh_tangents(factors[0], factors[1], da);
    case Factorisation::eig: break;
    }
    return eig_tangents(factors[0], factors[1], da);
}

Tensors factors_jvp(Step& step, const Tensors& tangents) {
    return factor_tangents(step, step.results(), tangents[0]);
}

Tensors factors_vjp(Step& step, const Tensors& cotangents) {
    const Tensors& factors = step.results();
    const auto linear = [&](const Tensors& da) { return factor_tangents(step, factors, da[0]); };
    return vjp_through(step, linear, cotangents);
}

}  // namespace

const Rules factorise_rules{factors_jvp, factors_vjp, batch_alike};

}  // namespace fusile::transforms
