// Products and linear systems. Matrices are the last two axes, and the others broadcast.
// Products keep their dtype: integers wrap, and narrower floats accumulate in float32.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <fusile/tree.hpp>

namespace fusile {

struct MatmulOptions {
    /// The dtype of the sums and of the result, such as float32 for bfloat16 operands or int32 for
    /// int8 ones. It must hold every value of both. By default it is the operands' own.
    std::optional<DType> dtype = {};
};

/// An operand with one axis is a vector, and that axis is not in the result.
Tensor matmul(const Operand& a, const Operand& b, MatmulOptions options = {});

/// `sum(conj(a) * b)` along one axis, which is counted in each operand by itself.
Tensor vecdot(const Operand& a, const Operand& b, Axis axis = -1);

/// The product of each element of `a` with each of `b`, as a matrix.
Tensor outer(const Operand& a, const Operand& b);

/// Sums products over the last `axes` axes of `a` and the first of `b`, or over those named.
Tensor tensordot(const Operand& a, const Operand& b, int axes = 2);
Tensor tensordot(const Operand& a, const Operand& b, const std::vector<int>& axes_of_a,
                 const std::vector<int>& axes_of_b);

/// NumPy's, with `...` and repeated letters. It multiplies in pairs, the smallest result first.
Tensor einsum(std::string_view subscripts, const std::vector<Tensor>& operands,
              CallSite site = CallSite::current());

template <TensorLike... Rest>
Tensor einsum(std::string_view subscripts, const Operand& first, const Rest&... rest) {
    return einsum(subscripts, std::vector<Tensor>{first.tensor("einsum"), rest...}, first.site());
}

/// Of vectors of three elements along `axis`, which is counted in each operand by itself.
Tensor cross(const Operand& a, const Operand& b, Axis axis = -1);
/// A negative power is one of the inverse.
Tensor matrix_power(const Operand& a, std::int64_t exponent);

/// The sum of a diagonal, as `diagonal` numbers them.
Tensor trace(const Operand& x, std::int64_t offset = 0, Axis first = -2, Axis second = -1);

/// The exponential of each matrix.
Tensor expm(const Operand& a);

// These stay on the device. Up to 4 x 4 they fuse as elementwise ops do, up to 12 x 12 each matrix
// is in one thread's registers, and larger ones are eliminated in blocks. Nothing is read back, so
// a singular matrix, or one that is not positive definite, gives infinities or NaN and no error.

/// `x`, where `matmul(a, x)` is `b`, by elimination with partial pivoting. A `b` with one axis is a
/// vector.
Tensor solve(const Operand& a, const Operand& b);
Tensor inv(const Operand& a);

struct TriangularOptions {
    /// Read the upper triangle, in place of the lower.
    bool upper = false;
    /// Take the diagonal to be ones.
    bool unit_diagonal = false;
};

Tensor solve_triangular(const Operand& a, const Operand& b, TriangularOptions options = {});

struct Lu {
    Tensor permutation;  ///< for each row of `matmul(l, u)`, the row of the matrix that it is
    Tensor l;            ///< with ones on its diagonal
    Tensor u;
    FUSILE_TREE(permutation, l, u)
};

/// Of a square matrix, with partial pivoting. A singular one leaves a 0 on the diagonal of `u`.
Lu lu(const Operand& a);

struct CholeskyOptions {
    /// Read the upper triangle, and give the upper factor.
    bool upper = false;
};

/// The lower triangular `l` whose product with its conjugate transpose is `a`. It reads only the
/// lower triangle, and its gradient is Hermitian.
Tensor cholesky(const Operand& a, CholeskyOptions options = {});
/// `solve`, given what `cholesky` gives for the matrix.
Tensor cholesky_solve(const Operand& factor, const Operand& b, CholeskyOptions options = {});

}  // namespace fusile
