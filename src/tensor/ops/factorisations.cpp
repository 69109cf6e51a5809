#include <fusile/factorisations.hpp>

#include <cmath>
#include <limits>

#include <fusile/creation.hpp>
#include <fusile/linalg.hpp>
#include <fusile/reductions.hpp>

#include "tensor/ops/matrices.hpp"
#include "tensor/tracing.hpp"

namespace fusile {
namespace {

// LAPACK counts elements, and its workspace of several times as many, in 32 bits.
constexpr std::int64_t max_factor_elements = 1 << 28;

std::vector<graph::TensorType> factor_types(const Tensor& a, graph::Factorise how) {
    const std::int64_t m = a.shape(-2);
    const std::int64_t n = a.shape(-1);
    const std::int64_t k = std::min(m, n);
    const std::int64_t left = how.vectors == Vectors::complete ? m : k;
    const std::int64_t right = how.vectors == Vectors::complete ? n : k;
    const DType own = a.dtype();
    std::vector<graph::TensorType> types;
    switch (how.kind) {
    case Factorisation::determinant: types = {{own, {}}, {own, {}}, {real_like(own), {}}}; break;
    case Factorisation::qr: types = {{own, {left, n}}, {own, {m, left}}}; break;
    case Factorisation::svd:
        types = {{real_like(own), {k}}, {own, {m, left}}, {own, {right, n}}};
        break;
    case Factorisation::eigh: types = {{real_like(own), {n}}, {own, {n, n}}}; break;
    case Factorisation::eig: types = {{own, {n}}, {own, {n, n}}}; break;
    }
    if (how.vectors == Vectors::none) types.resize(1);
    for (graph::TensorType& type : types)
        type.shape.insert(type.shape.begin(), a.shape().begin(), a.shape().end() - 2);
    return types;
}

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
    const std::int64_t longer = std::max(given.shape(-2), given.shape(-1));
    const std::int64_t shorter = std::min(given.shape(-2), given.shape(-1));
    if (longer > max_factor_elements ||
        longer * (vectors == Vectors::complete ? longer : shorter) > max_factor_elements) {
        fail<ShapeError>("{}: shape {} would have a factor of more than 2^28 elements", call.op(),
                         format_shape(given.shape()));
    }
    const DType dtype = kind == Factorisation::eig ? complex_like(as_float(given.dtype()))
                                                   : as_float(given.dtype());
    const Tensor matrices = call.cast(given, widened(dtype));
    // The values' derivatives need the vectors.
    const graph::Factorise how{kind, vectors == Vectors::none && awaits_transform({&given, 1})
                                         ? Vectors::reduced
                                         : vectors};
    const auto types = factor_types(matrices, how);
    std::vector<Tensor> factors = given.size() == 0
                                      ? factors_of_nothing(call, matrices, types)
                                      : call.add_all(how, {&matrices, 1}, types, given.device());
    if (is_half(dtype))
        for (Tensor& factor : factors) factor = call.cast(factor, dtype);
    return factors;
}

// Which singular values count.
Tensor are_significant(const Tensor& a, const Tensor& values, const RankOptions& options) {
    if (values.size() == 0) return zeros_like(values, bool_);
    const Tensor largest = narrow(values, -1, 0, 1);
    if (const auto* shares = std::get_if<Tensor>(&options.rtol))
        return values > expand_dims(*shares, -1) * largest;
    const double epsilon = values.dtype() == float64 ? std::numeric_limits<double>::epsilon()
                                                     : std::numeric_limits<float>::epsilon();
    const auto* share = std::get_if<double>(&options.rtol);
    const auto longer = static_cast<double>(std::max(a.shape(-2), a.shape(-1)));
    return values > (share != nullptr ? *share : longer * epsilon) * largest;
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

}  // namespace

Tensor det(const Operand& a) {
    const Call call("det", a);
    const Tensor& given = square_matrices(call, a);
    if (given.size() == 0 || given.shape(-1) > 3)
        return factorise(call, a, Factorisation::determinant, Vectors::reduced)[0];
    const DType dtype = as_float(given.dtype());
    const std::vector<Tensor> rows = unstack(astype(a, widened(dtype)), -2);
    if (rows.size() == 3) return astype(sum(rows[0] * cross(rows[1], rows[2]), -1), dtype);
    if (rows.size() == 1) return astype(squeeze(rows[0], -1), dtype);
    const std::vector<Tensor> products = unstack(rows[0] * flip(rows[1], -1), -1);
    return astype(products[0] - products[1], dtype);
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
    return count_nonzero(are_significant(a.tensor(call.op()), svdvals(a), options), -1);
}

Tensor pinv(const Operand& a, const RankOptions& options) {
    const Call call("pinv", a);
    const auto [u, s, vh] = svd(a, {.full_matrices = false});
    const Tensor counts = are_significant(a.tensor(call.op()), s, options);
    const Tensor inverses = where(counts, reciprocal(where(counts, s, 1)), 0);
    return matmul(adjoint(vh) * expand_dims(inverses, -2), adjoint(u));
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

}  // namespace fusile
