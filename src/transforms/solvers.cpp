// The operator is traced, so that what it captures becomes arguments of a function with a rule.

#include <fusile/solvers.hpp>

#include <fusile/creation.hpp>
#include <fusile/custom_rules.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/grad.hpp>
#include <fusile/linalg.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "ops/sparse.hpp"
#include "ops/table/op.hpp"
#include "transforms/derivatives.hpp"
#include "transforms/krylov.hpp"
#include "transforms/step.hpp"

namespace fusile::transforms {
namespace {

/// A solve as a function of (b, start, captured...).
struct ImplicitSolve {
    enum Graph : std::uint8_t { matrix, preconditioner };

    Tensors operator()(const Tensors& arguments) const {
        const auto iterate = [&](const Tensors& x) {
            const Call call(origin);
            const Tensors captured = tail(x, 2);
            const KrylovSystem system{as_operator(matrix, captured),
                                      as_operator(preconditioner, captured), x[0], x[1]};
            return tree::leaves(iterate_to_solution(call, method, system, limits));
        };
        const auto rule = [*this](const Tensors& x, const Tensors& results,
                                  const Tensors& cotangents) {
            return cotangents_of(tail(x, 2), results[0], cotangents[0]);
        };
        return detail::call_with_rules(iterate, arguments, {.vjp = rule}, origin.site);
    }

    Tensor apply(Graph which, const Tensor& x, const Tensors& captured, bool transposes) const {
        if (!transposes) return replay(*graphs[which], joined(Tensors{x}, captured))[0];
        const Tape tape(graphs[which], joined(Tensors{zeros_like(x)}, captured), {true});
        return or_zeros(Call(origin), tape.vjp({x})[0], x);
    }

    sparse::LinearOperator as_operator(Graph which, const Tensors& captured) const {
        return [*this, which, captured](const Tensor& x) {
            if (is_transposed && method == KrylovMethod::cg)
                return conj(apply(which, conj(x), captured, false));
            return apply(which, x, captured, is_transposed);
        };
    }

    Tensors cotangents_of(const Tensors& captured, const Tensor& solution,
                          const Tensor& cotangent) const {
        const Call call(origin);
        ImplicitSolve adjoint = *this;
        adjoint.is_transposed = !is_transposed;
        // An absolute tolerance has no meaning for cotangents, which may have any scale.
        adjoint.limits.atol = 0;
        if (limits.rtol == 0) adjoint.limits.rtol = sparse::SolverOptions().rtol;
        const Tensors found = adjoint(joined(Tensors{cotangent, zeros_like(cotangent)}, captured));
        const Tensor of_side = found[0] * where(found[1], ones_like(found[3]), std::nan(""));

        const Tensor& right = is_transposed ? of_side : solution;
        const Tensor& left = is_transposed ? solution : of_side;
        const Tape tape(graphs[matrix], joined(Tensors{right}, captured),
                        joined(Flags{false}, are_inexact(types_of(captured))));
        return joined(Tensors{of_side, Tensor()}, tail(tape.vjp({-left}), 1));
    }

    graph::Origin origin;
    KrylovMethod method;
    KrylovLimits limits;
    std::vector<graph::SubgraphPtr> graphs;
    bool is_transposed = false;
};

sparse::Solution solve_implicitly(const Call& call, KrylovMethod method,
                                  const sparse::LinearOperator& a, const Operand& b,
                                  const sparse::SolverOptions& options) {
    const DType dtype = widened(as_float(b.tensor(call.op()).dtype()));
    const Tensor side = astype(b, dtype);
    const KrylovLimits limits{options.rtol, options.atol,
                              options.max_iterations.value_or(10 * side.count()), options.restart};
    if (!(limits.rtol >= 0 && limits.atol >= 0) || exceeds(0, limits.max_iterations) ||
        limits.restart < 1)
        fail<ValueError>(
            "{}: the tolerances and max_iterations must be 0 or more, and restart 1 or more",
            call.op());

    const auto checked = [&](const sparse::LinearOperator* function) -> FlatFunction {
        return [&, function](const Tensors& x) {
            if (function == nullptr) return x;
            Tensors y = as_callers([&](const Tensors& v) { return Tensors{(*function)(v[0])}; })(x);
            require_types(call, "the right side and what an operator makes of it", types_of(x), y);
            return y;
        };
    };
    const Closure closure = trace_functions(
        call, {side},
        {checked(&a), checked(options.preconditioner ? &*options.preconditioner : nullptr)});
    const Tensor start =
        options.start ? as_update_of(call, side, *options.start, side.dims()) : zeros_like(side);
    const Tensors results = ImplicitSolve{call.origin(), method, limits, closure.graphs}(
        joined(Tensors{side, start}, closure.captured));
    return {results[0], results[1], results[2], call.detach(results[3])};
}

}  // namespace
}  // namespace fusile::transforms

namespace fusile::sparse {

using transforms::KrylovMethod;

LinearOperator::LinearOperator(Tensor matrix)
    : apply_([a = std::move(matrix)](const Tensor& x) { return fusile::matmul(a, x); }) {}

LinearOperator::LinearOperator(Matrix matrix)
    : apply_([a = std::move(matrix)](const Tensor& x) { return matmul(a, x); }) {}

Solution cg(const LinearOperator& a, const Operand& b, const SolverOptions& options) {
    return transforms::solve_implicitly({"cg", b}, KrylovMethod::cg, a, b, options);
}

Solution bicgstab(const LinearOperator& a, const Operand& b, const SolverOptions& options) {
    return transforms::solve_implicitly({"bicgstab", b}, KrylovMethod::bicgstab, a, b, options);
}

Solution gmres(const LinearOperator& a, const Operand& b, const SolverOptions& options) {
    return transforms::solve_implicitly({"gmres", b}, KrylovMethod::gmres, a, b, options);
}

/// By name, an operator is a dense matrix or a sparse one.
LinearOperator read(const dynamic::Given& given, dynamic::As<LinearOperator> /*type*/) {
    if (const auto* dense = given.as<Tensor>()) return *dense;
    return given.to<Matrix>();
}

FUSILE_FIELDS(SolverOptions, start, rtol, atol, max_iterations, preconditioner, restart)

FUSILE_OP(sparse::cg, "a, b -> Solution(x, converged, iterations, residual)",
          "Conjugate gradients, for a matrix that is Hermitian and positive definite.");
FUSILE_OP(sparse::bicgstab, "a, b -> Solution(x, converged, iterations, residual)",
          "The stabilised biconjugate gradient method.");
FUSILE_OP(sparse::gmres, "a, b -> Solution(x, converged, iterations, residual)",
          "The restarted generalised minimal residual method.");

}  // namespace fusile::sparse
