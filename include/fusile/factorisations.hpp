// Factorisations of batches of matrices, and what follows from them. They run in double precision:
// `eigh` and `svd` of real matrices up to 6 x 6 on the device if it has that, and all others on the
// host, by OpenBLAS's LAPACK. A matrix with an infinity or a NaN, or one that does not converge,
// gives NaN.

#pragma once

#include <cstdint>
#include <variant>

#include <fusile/tree.hpp>

namespace fusile {

/// Up to 3 x 3 it stays on the device, and fuses.
Tensor det(const Operand& a);

struct Slogdet {
    Tensor sign;
    Tensor logabsdet;
    FUSILE_TREE(sign, logabsdet)
};

Slogdet slogdet(const Operand& a);

enum class QrMode : std::uint8_t {
    reduced,   ///< `q` has no more columns than the matrix
    complete,  ///< `q` is square
};

struct QrOptions {
    QrMode mode = QrMode::reduced;
};

struct Qr {
    Tensor q;
    Tensor r;
    FUSILE_TREE(q, r)
};

Qr qr(const Operand& a, QrOptions options = {});

struct SvdOptions {
    /// Whether `u` and `vh` are square.
    bool full_matrices = true;
};

struct Svd {
    Tensor u;
    Tensor s;  ///< descending
    Tensor vh;
    FUSILE_TREE(u, s, vh)
};

Svd svd(const Operand& a, SvdOptions options = {});
Tensor svdvals(const Operand& a);

struct Eigenpairs {
    Tensor eigenvalues;
    Tensor eigenvectors;  ///< as columns of length 1
    FUSILE_TREE(eigenvalues, eigenvectors)
};

/// Of a Hermitian matrix, of which it reads the lower triangle. The eigenvalues ascend. The
/// gradient is Hermitian.
Eigenpairs eigh(const Operand& a);
Tensor eigvalsh(const Operand& a);
/// Of any square matrix. The results are complex.
Eigenpairs eig(const Operand& a);
Tensor eigvals(const Operand& a);

struct RankOptions {
    /// Singular values up to this share of the largest count as zero. By default it is the dtype's
    /// epsilon times the longer side. A tensor has one for each matrix.
    std::variant<std::monostate, double, Tensor> rtol = {};
};

Tensor matrix_rank(const Operand& a, const RankOptions& options = {});
Tensor pinv(const Operand& a, const RankOptions& options = {});
/// The shortest `x` that brings `matmul(a, x)` nearest to `b`. A `b` with one axis is a vector.
Tensor lstsq(const Operand& a, const Operand& b, const RankOptions& options = {});

enum class NamedNorm : std::uint8_t { frobenius, nuclear };

struct MatrixNormOptions {
    /// 1, 2 or infinity: the largest column sum, singular value or row sum. If negative, the least.
    std::variant<NamedNorm, double> ord = NamedNorm::frobenius;
    bool keepdims = false;
};

/// Only those of singular values leave the device.
Tensor matrix_norm(const Operand& a, const MatrixNormOptions& options = {});

}  // namespace fusile
