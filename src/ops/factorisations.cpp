#include <fusile/factorisations.hpp>

#include <cmath>
#include <limits>

#include <fusile/creation.hpp>
#include <fusile/custom_rules.hpp>
#include <fusile/linalg.hpp>
#include <fusile/reductions.hpp>

#include "api/tracing.hpp"
#include "graph/ir/infer.hpp"
#include "ops/matrices.hpp"
#include "ops/small_determinants.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

// A factor of an empty matrix that has elements is an identity, or the determinant 1.
std::vector<Tensor> factors_of_nothing(const Call& call, const Tensor& a,
                                       const std::vector<graph::TensorType>& types) {
    std::vector<Tensor> factors;
    for (const auto& [dtype, shape] : types) {
        factors.push_back(
            std::ssize(shape) == a.ndim()
                ? call.expand(eye(shape.end()[-2], {shape.back(), 0, dtype}, a.device()), shape)
                : full(shape, factors.size() < 2, dtype, a.device()));
    }
    return factors;
}

std::vector<Tensor> factorise(const Call& call, const Operand& a, Factorisation kind,
                              Vectors vectors) {
    const bool takes_any_shape = kind == Factorisation::qr || kind == Factorisation::svd;
    const Tensor& given = takes_any_shape ? a.tensor(call.op()) : square_matrices(call, a);
    require_ndim(call, given, 2);
    const std::int64_t longer = std::max(given.dim(-2).value(), given.dim(-1).value());
    const std::int64_t shorter = std::min(given.dim(-2).value(), given.dim(-1).value());
    if (longer > graph::max_factor_elements ||
        longer * (vectors == Vectors::complete ? longer : shorter) > graph::max_factor_elements) {
        fail<ShapeError>("{}: shape {} would have a factor of more than 2^28 elements", call.op(),
                         format_shape(given.dims()));
    }
    const DType dtype = kind == Factorisation::eig ? complex_like(as_float(given.dtype()))
                                                   : as_float(given.dtype());
    const Tensor matrices = call.cast(given, widened(dtype));
    // The values' derivatives need the vectors.
    const graph::Factorise how{kind, vectors == Vectors::none && awaits_transform({&given, 1})
                                         ? Vectors::reduced
                                         : vectors};
    const graph::TensorType type{matrices.dtype(), matrices.dims()};
    const auto types = graph::infer(how, {&type, 1}, {});
    std::vector<Tensor> factors = is_empty(given)
                                      ? factors_of_nothing(call, matrices, types)
                                      : call.add_all(how, {&matrices, 1}, types, given.device());
    if (is_narrow_float(dtype))
        for (Tensor& factor : factors) factor = call.cast(factor, dtype);
    return factors;
}

// For each matrix, the share of its largest singular value up to which the others count as zero.
Tensor relative_tolerances(const Tensor& a, const RankOptions& options) {
    if (const auto* shares = std::get_if<Tensor>(&options.rtol)) return *shares;
    const DType dtype = widened(real_like(as_float(a.dtype())));
    const double epsilon = dtype == float64 ? std::numeric_limits<double>::epsilon()
                                            : std::numeric_limits<float>::epsilon();
    const auto* share = std::get_if<double>(&options.rtol);
    const auto longer = static_cast<double>(Dim::max(a.dim(-2), a.dim(-1)).value());
    return full({}, share != nullptr ? *share : longer * epsilon, dtype, a.device());
}

Tensor are_significant(const Tensor& values, const Tensor& tolerances) {
    if (is_empty(values)) return zeros_like(values, bool_);
    return values > expand_dims(tolerances, -1) * narrow(values, -1, 0, 1);
}

Tensor pseudo_inverse(const Tensor& a, const Tensor& tolerances) {
    const auto [u, s, vh] = svd(a, {.full_matrices = false});
    const Tensor counts = are_significant(s, tolerances);
    const Tensor inverses = where(counts, reciprocal(where(counts, s, 1)), 0);
    return matmul(adjoint(vh) * expand_dims(inverses, -2), adjoint(u));
}

// Golub and Pereyra's formula. Unlike the singular vectors' tangents, it holds where values
// coincide.
Tensor pseudo_inverse_tangent(const Tensor& a, const Tensor& p, const Tensor& da) {
    // Work on the adjoint, so that no product is a square of the longer side.
    if (a.dim(-2) < a.dim(-1))
        return adjoint(pseudo_inverse_tangent(adjoint(a), adjoint(p), adjoint(da)));
    const Tensor turn = matmul(p, da);
    const Tensor left = matmul(matmul(p, adjoint(p)), adjoint(da));
    const Tensor right = matmul(adjoint(turn), p);
    return left - matmul(matmul(left, a) + turn, p) + right - matmul(matmul(p, a), right);
}

// That formula takes the dropped singular values to be zeros. This corrects for their real values.
Tensor tangent_from_dropped_values(const Tensor& a, const Tensor& tolerances, const Tensor& da) {
    const auto [u, s, vh] = svd(a, {.full_matrices = false});
    const Tensor counts = are_significant(s, tolerances);
    const Tensor is_mixed = expand_dims(counts, -1) != expand_dims(counts, -2);
    const Tensor by_row = expand_dims(s, -1);
    const Tensor by_column = expand_dims(s, -2);
    const Tensor ratio =
        where(is_mixed, minimum(by_row, by_column) / maximum(by_row, by_column), 0);
    const Tensor q = matmul(adjoint(u), matmul(da, adjoint(vh)));
    return matmul(u, matmul((q * ratio + adjoint(q)) * (ratio / (1 - square(ratio))), vh));
}

Tensor norm_of_order(const Call& call, const Tensor& a, double order) {
    if (std::abs(order) != 1 && std::abs(order) != 2 && !std::isinf(order)) {
        fail<ValueError>("{}: the order is {}; use 1, 2, infinity or their negatives", call.op(),
                         order);
    }
    const Tensor sizes =
        std::abs(order) == 2 ? svdvals(a) : vector_norm(a, std::isinf(order) ? -1 : -2, {1});
    return order < 0 ? min(sizes, -1) : vector_norm(sizes, -1, {HUGE_VAL});
}

bool is_large_matrix(const Application& x) {
    return !known_at_most(x[0].dim(-1), max_small_determinant_order);
}

graph::TensorType determinant_type(const Application& x) {
    graph::TensorType type = wide_matrices(x.call, square_matrices(x.call, x[0]));
    type.shape.resize(type.shape.size() - 2);
    return type;
}

Tensor determinant_in_steps(const Application& x) {
    return is_empty(x[0]) || is_large_matrix(x)
               ? factorise(x.call, x[0], Factorisation::determinant, Vectors::reduced)[0]
               : small_determinants(x[0]);
}

graph::TensorType pseudo_inverse_type(const Application& x) {
    graph::TensorType type = wide_matrices(x.call, x[0]);
    require_kind(x.call, ir::Domain::ordered, x[1].dtype());
    const Dim rows = x[0].dim(-2);
    type.shape =
        broadcast_shapes(x.call.op(), {type.shape.begin(), type.shape.end() - 2}, x[1].dims());
    type.shape.insert(type.shape.end(), {x[0].dim(-1), rows});
    return type;
}

Tensor pseudo_inverse_in_steps(const Application& x) {
    if (!awaits_transform({&x[0], 1})) return pseudo_inverse(x[0], x[1]);
    const bool drops_only_noise = x.get<bool>("drops_only_noise");
    const auto rule = [=](const Tensor& a, const Tensor& shares, const Tensor& result,
                          const Tensor& da, const Tensor& /*dshares*/) {
        return pseudo_inverse_tangent(
            a, result, drops_only_noise ? da : da + tangent_from_dropped_values(a, shares, da));
    };
    return custom_jvp(&pseudo_inverse, rule)(x[0], x[1]);
}

const auto& det_op = graph::define_composite({.name = "det",
                                              .result_type = determinant_type,
                                              .decompose = determinant_in_steps,
                                              .is_stored = is_large_matrix});
// (matrices, relative tolerances).
const auto& pinv_op = graph::define_composite({.name = "pinv",
                                               .attributes = {{"drops_only_noise", false}},
                                               .least_operands = 2,
                                               .result_type = pseudo_inverse_type,
                                               .decompose = pseudo_inverse_in_steps,
                                               .is_stored = always_stored});

}  // namespace

Tensor det(const Operand& a) {
    const Call call("det", a);
    const DType dtype = as_float(square_matrices(call, a).dtype());
    const Tensor matrices = astype(a, widened(dtype));
    return call.cast(add_composite(call, {&det_op}, {&matrices, 1}), dtype);
}

Slogdet slogdet(const Operand& a) {
    const auto factors = factorise({"slogdet", a}, a, Factorisation::determinant, Vectors::reduced);
    return {factors[1], factors[2]};
}

Qr qr(const Operand& a, QrOptions options) {
    const auto factors =
        factorise({"qr", a}, a, Factorisation::qr,
                  options.mode == QrMode::complete ? Vectors::complete : Vectors::reduced);
    return {factors[1], factors[0]};
}

Svd svd(const Operand& a, SvdOptions options) {
    const auto factors = factorise({"svd", a}, a, Factorisation::svd,
                                   options.full_matrices ? Vectors::complete : Vectors::reduced);
    return {factors[1], factors[0], factors[2]};
}

Tensor svdvals(const Operand& a) {
    return factorise({"svdvals", a}, a, Factorisation::svd, Vectors::none)[0];
}

Eigenpairs eigh(const Operand& a) {
    const auto factors = factorise({"eigh", a}, a, Factorisation::eigh, Vectors::reduced);
    return {factors[0], factors[1]};
}

Tensor eigvalsh(const Operand& a) {
    return factorise({"eigvalsh", a}, a, Factorisation::eigh, Vectors::none)[0];
}

Eigenpairs eig(const Operand& a) {
    const auto factors = factorise({"eig", a}, a, Factorisation::eig, Vectors::reduced);
    return {factors[0], factors[1]};
}

Tensor eigvals(const Operand& a) {
    return factorise({"eigvals", a}, a, Factorisation::eig, Vectors::none)[0];
}

Tensor matrix_rank(const Operand& a, const RankOptions& options) {
    const Call call("matrix_rank", a);
    const Tensor values = svdvals(a);
    return count_nonzero(are_significant(values, relative_tolerances(a.tensor(call.op()), options)),
                         -1);
}

Tensor pinv(const Operand& a, const RankOptions& options) {
    const Call call("pinv", a);
    const Tensor& given = a.tensor(call.op());
    require_ndim(call, given, 2);
    const DType dtype = as_float(given.dtype());
    const std::array operands = {call.cast(given, widened(dtype)),
                                 relative_tolerances(given, options)};
    const bool drops_only_noise = std::holds_alternative<std::monostate>(options.rtol);
    return call.cast(add_composite(call, {&pinv_op, {drops_only_noise}}, operands), dtype);
}

Tensor matrix_norm(const Operand& a, const MatrixNormOptions& options) {
    const Call call("matrix_norm", a);
    const Tensor& given = a.tensor(call.op());
    require_ndim(call, given, 2);
    const auto* name = std::get_if<NamedNorm>(&options.ord);
    const Tensor norms = name == nullptr ? norm_of_order(call, given, std::get<double>(options.ord))
                         : *name == NamedNorm::nuclear ? sum(svdvals(a), -1)
                                                       : vector_norm(a, {-2, -1});
    return options.keepdims ? expand_dims(norms, {-2, -1}) : norms;
}

FUSILE_ENUMERATORS(QrMode, reduced, complete)
FUSILE_ENUMERATORS(NamedNorm, fro, nuc)
FUSILE_FIELDS(QrOptions, mode)
FUSILE_FIELDS(SvdOptions, full_matrices)
FUSILE_FIELDS(MatrixNormOptions, ord, keepdims)

FUSILE_OP(det, "a, /", "The determinant of each matrix.");
FUSILE_OP(slogdet, "a, / -> Slogdet(sign, logabsdet)",
          "The determinant's sign, and the logarithm of its magnitude.");
FUSILE_OP(qr, "a, / -> Qr(Q, R)", "An orthonormal and an upper triangular factor.");
FUSILE_OP(svd, "a, / -> Svd(U, S, Vh)", "The singular value decomposition.");
FUSILE_OP(svdvals, "a, /", "The singular values, descending.");
FUSILE_OP(eigh, "a, / -> Eigenpairs(eigenvalues, eigenvectors)",
          "The eigenpairs of a Hermitian matrix, ascending.");
FUSILE_OP(eigvalsh, "a, /", "The eigenvalues of a Hermitian matrix, ascending.");
FUSILE_OP(eig, "a, / -> Eigenpairs(eigenvalues, eigenvectors)",
          "The complex eigenpairs of a square matrix.");
FUSILE_OP(eigvals, "a, /", "The complex eigenvalues of a square matrix.");
FUSILE_OP(matrix_rank, "a, /", "How many singular values exceed `rtol` times the largest.");
FUSILE_OP(pinv, "a, /", "The pseudo-inverse.");
FUSILE_OP(matrix_norm, "a, /", "The norm of each matrix.");

}  // namespace fusile
