// A recurrence's residual drifts from the true one. So each method runs in cycles, and between them
// the residual is computed anew. That also restarts a method that has broken down.

#include "transforms/krylov.hpp"

#include <fusile/control_flow.hpp>
#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/indexing.hpp>
#include <fusile/joining.hpp>
#include <fusile/linalg.hpp>
#include <fusile/reductions.hpp>

namespace fusile::transforms {
namespace {

Tensor inner_product(const Tensor& a, const Tensor& b) { return sum(conj(a) * b); }
Tensor squared_norm(const Tensor& x) { return real(inner_product(x, x)); }
// A breakdown makes a step of 0.
Tensor ratio_or_zero(const Tensor& a, const Tensor& b) { return where(b == 0, 0, a / b); }

/// Solves `a(x) = r` from zeros, where `r` has a norm of 1 so that no square overflows.
class Cycle {
public:
    struct Result {
        Tensor x;
        Tensor iterations;
    };

    Cycle(const Call& call, const KrylovSystem& system, Tensor r, const Tensor& tolerance,
          Tensor budget)
        : call_(call),
          a_(system.a),
          m_(system.preconditioner),
          r_(std::move(r)),
          goal_(square(tolerance)),
          budget_(std::move(budget)) {}

    Result cg() const {
        enum : std::uint8_t { x, r, p, rho, error, count };
        using State = std::array<Tensor, 6>;
        const auto step = [&](const State& s) {
            const Call inside(call_.origin());
            const Tensor q = a_(s[p]);
            const Tensor alpha = ratio_or_zero(s[rho], real(inner_product(s[p], q)));
            const Tensor next = s[r] - alpha * q;
            const Tensor z = m_(next);
            const Tensor next_rho = real(inner_product(next, z));
            return State{s[x] + alpha * s[p],
                         next,
                         z + next_rho / s[rho] * s[p],
                         next_rho,
                         where(alpha == 0, 0, squared_norm(next)),
                         s[count] + 1};
        };
        const Tensor z = m_(r_);
        const State last = run(step, State{zeros_like(r_), r_, z, real(inner_product(r_, z)),
                                           ones_like(goal_), zeros_like(budget_)});
        return {last[x], last[count]};
    }

    Result bicgstab() const {
        enum : std::uint8_t { x, r, p, rho, error, count };
        using State = std::array<Tensor, 6>;
        const auto step = [&](const State& s) {
            const Call inside(call_.origin());
            const Tensor y = m_(s[p]);
            const Tensor v = a_(y);
            const Tensor alpha = ratio_or_zero(s[rho], inner_product(r_, v));
            const Tensor half = s[r] - alpha * v;
            const Tensor z = m_(half);
            const Tensor t = a_(z);
            const Tensor omega = ratio_or_zero(inner_product(t, half), inner_product(t, t));
            const Tensor next = half - omega * t;
            const Tensor next_rho = inner_product(r_, next);
            const Tensor beta = ratio_or_zero(next_rho * alpha, s[rho] * omega);
            return State{s[x] + alpha * y + omega * z,
                         next,
                         next + beta * (s[p] - omega * v),
                         next_rho,
                         where(beta == 0, 0, squared_norm(next)),
                         s[count] + 1};
        };
        const State last = run(step, State{zeros_like(r_), r_, r_, inner_product(r_, r_),
                                           ones_like(goal_), zeros_like(budget_)});
        return {last[x], last[count]};
    }

    // Arnoldi's process, with Gram and Schmidt's step done twice. The rotations that make the
    // Hessenberg matrix triangular are kept as one matrix, so a step has no inner loop.
    Result gmres(std::int64_t steps) const {
        enum : std::uint8_t { basis, triangle, rotations, error, count };
        using State = std::array<Tensor, 5>;
        const Dim size = r_.count();
        const Tensor row = call_.iota(int64, {steps + 1, 1}, r_.device());
        const Tensor place = call_.reshape(row, {steps + 1});
        const auto at = [](const Tensor& x, const Tensor& i) {
            return take(x, i, 0, {IndexMode::clamp});
        };
        const auto step = [&](const State& s) {
            const Call inside(call_.origin());
            const Tensor& k = s[count];
            Tensor w = call_.reshape(a_(m_(call_.reshape(at(s[basis], k), r_.dims()))), {size});
            Tensor column = zeros_like(place, w.dtype());
            for (int round = 0; round < 2; ++round) {
                const Tensor shares = matmul(conj(s[basis]), w);
                w -= matmul(shares, s[basis]);
                column += shares;
            }
            const Tensor length = vector_norm(w);
            column = matmul(s[rotations], column);
            const Tensor radius = hypot(abs(at(column, k)), length);
            const Tensor cosine = where(radius == 0, 0, at(column, k) / radius);
            const Tensor sine = where(radius == 0, 1, length / radius);
            const Tensor upper = at(s[rotations], k);
            const Tensor lower = at(s[rotations], k + 1);
            const Tensor turned =
                where(row == k, conj(cosine) * upper + sine * lower,
                      where(row == k + 1, cosine * lower - sine * upper, s[rotations]));
            const Tensor entries = where(place == k, where(radius == 0, 1, radius), column);
            return State{
                index_set(s[basis], k + 1, ratio_or_zero(w, length), 0, {IndexMode::clamp}),
                where(place == k, expand_dims(entries, 1), s[triangle]), turned,
                where(length == 0, 0, s[error] * square(sine)), k + 1};
        };
        const Tensor identity = eye(steps + 1, {.dtype = r_.dtype()}, r_.device());
        const State first = {pad(call_.reshape(r_, {1, size}), {{0, steps}, {}}), identity,
                             identity, ones_like(goal_), zeros_like(budget_)};
        const State last = while_loop(
            [&](const State& s) { return s[error] > goal_ && s[count] < steps; }, step, first);
        const Tensor side = where(row < last[count], narrow(last[rotations], 1, 0, 1), 0);
        const Tensor weights = squeeze(solve_triangular(last[triangle], side, {.upper = true}), 1);
        return {m_(call_.reshape(matmul(weights, last[basis]), r_.dims())), ones_like(budget_)};
    }

private:
    // A state ends with the squared residual and the count of steps.
    template <class Step, class State>
    State run(const Step& step, const State& first) const {
        return while_loop([&](const State& s) { return s.end()[-2] > goal_ && s.back() < budget_; },
                          step, first);
    }

    const Call& call_;
    const sparse::LinearOperator& a_;
    const sparse::LinearOperator& m_;
    Tensor r_;
    Tensor goal_;
    Tensor budget_;
};

}  // namespace

sparse::Solution iterate_to_solution(const Call& call, KrylovMethod method,
                                     const KrylovSystem& system, const KrylovLimits& limits) {
    enum : std::uint8_t { x, r, norm, last_norm, count };
    using State = std::array<Tensor, 5>;
    const Tensor size = vector_norm(system.b);
    const Tensor tolerance = maximum(size * limits.rtol, limits.atol);
    const Tensor budget = call.size(limits.max_iterations, int64, {}, size.device());
    const auto at = [&](const Tensor& guess, const Tensor& before, const Tensor& iterations) {
        const Tensor residual = system.b - system.a(guess);
        return State{guess, residual, vector_norm(residual), before, iterations};
    };
    const auto improve = [&](const State& s) {
        const Call inside(call.origin());
        // Aiming a little lower leaves room for the drift.
        const Cycle cycle(call, system, s[r] / s[norm], 0.9 * tolerance / s[norm],
                          budget - s[count]);
        const auto [change, iterations] = method == KrylovMethod::cg ? cycle.cg()
                                          : method == KrylovMethod::bicgstab
                                              ? cycle.bicgstab()
                                              : cycle.gmres(limits.restart);
        return at(s[x] + change * s[norm], s[norm], s[count] + iterations);
    };
    // A cycle that gains nothing has met the limit of the dtype, or of the method.
    const auto goes_on = [&](const State& s) {
        return s[norm] > tolerance && s[norm] < s[last_norm] && s[count] < budget;
    };
    const State last = while_loop(
        goes_on, improve,
        at(where(size == 0, 0, system.start), full_like(size, HUGE_VAL), zeros_like(budget)));
    return {last[x], last[norm] <= tolerance && isfinite(tolerance), last[count], last[norm]};
}

}  // namespace fusile::transforms
