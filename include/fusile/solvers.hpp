// Krylov methods for linear systems. The whole iteration is one loop on the device. Derivatives are
// implicit: they solve one more system, and keep nothing of the iterations.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include <fusile/sparse.hpp>

namespace fusile::sparse {

/// A dense matrix, a sparse one, or a linear function from tensors like the right side to others
/// like it. The tensors that a function captures have derivatives too.
class LinearOperator {
public:
    LinearOperator(Tensor matrix);
    LinearOperator(Matrix matrix);
    template <class F>
        requires std::is_invocable_r_v<Tensor, const F&, const Tensor&>
    LinearOperator(F function) : apply_(std::move(function)) {}

    Tensor operator()(const Tensor& x) const { return apply_(x); }

private:
    std::function<Tensor(const Tensor&)> apply_;
};

struct SolverOptions {
    /// By default, zeros.
    std::optional<Tensor> start = {};
    /// It stops when the residual's norm is at most `rtol` times the right side's, or `atol`.
    double rtol = 1e-5;
    double atol = 0;
    /// By default, ten times the unknowns. For `gmres` it counts restarts.
    std::optional<Dim> max_iterations = {};
    /// Approximates the inverse.
    std::optional<LinearOperator> preconditioner = {};
    /// For `gmres`: the steps between restarts.
    std::int64_t restart = 20;
};

/// If the system of a derivative does not converge, that derivative is NaN.
struct Solution {
    Tensor x;
    Tensor converged;   ///< bool; if it is false, `x` is just the last iterate
    Tensor iterations;  ///< int64
    Tensor residual;    ///< the norm of `b - a(x)`
    FUSILE_TREE(x, converged, iterations, residual)
};

/// Conjugate gradients, for an operator that is Hermitian and positive definite. All of `b` is one
/// right side, whatever its shape.
Solution cg(const LinearOperator& a, const Operand& b, const SolverOptions& options = {});
/// These two take any operator that has an inverse.
Solution bicgstab(const LinearOperator& a, const Operand& b, const SolverOptions& options = {});
Solution gmres(const LinearOperator& a, const Operand& b, const SolverOptions& options = {});

}  // namespace fusile::sparse
