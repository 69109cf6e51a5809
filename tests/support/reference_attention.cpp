// The bounds are first-order running error bounds. The data have random signs, so a sum of n terms
// is allowed 2 sqrt(n) roundings of the sum of their magnitudes, and not the worst case's n.

#include "support/reference_attention.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace fusile::reference {
namespace {

using Row = std::span<const Real>;

Row row_of(const std::vector<Real>& values, const Shape& shape, std::int64_t row) {
    return Row(values).subspan(row * shape.back(), shape.back());
}
Row row_of(const Array& x, std::int64_t row) { return row_of(x.values, x.shape, row); }

struct Dot {
    Dot(Row a, Row b) {
        for (std::size_t i = 0; i < a.size(); ++i) {
            value += a[i] * b[i];
            magnitude += std::abs(a[i] * b[i]);
        }
    }

    Real value = 0;
    Real magnitude = 0;
};

Bounded zeros_like(const Array& x) {
    const std::vector<Real> zeros(x.values.size());
    return {{x.dtype, x.shape, zeros}, zeros};
}

/// Adds `terms`, times a factor that may be off by `error`, to a row of `sums`.
void add_to(Bounded& sums, std::int64_t row, Real factor, Real error, Row terms) {
    for (std::size_t i = 0, place = row * terms.size(); i < terms.size(); ++i, ++place) {
        sums.array.values[place] += factor * terms[i];
        sums.bounds[place] += error * std::abs(terms[i]);
    }
}

/// Allows for rounding a row to its dtype.
void round_row(Bounded& sums, std::int64_t row) {
    const std::int64_t length = sums.array.shape.back();
    for (std::int64_t i = row * length; i < (row + 1) * length; ++i)
        sums.bounds[i] +=
            rounding_error(std::abs(sums.array.values[i]) + sums.bounds[i], sums.array.dtype);
}

class AttentionSolver {
public:
    explicit AttentionSolver(const AttentionProblem& problem)
        : problem_(problem),
          results_{zeros_like(problem.cotangent), zeros_like(problem.queries),
                   zeros_like(problem.keys), zeros_like(problem.values)} {}

    AttentionResults solve() && {
        const std::int64_t heads = problem_.queries.shape[0];
        const std::int64_t key_heads = problem_.keys.shape[0];
        for (std::int64_t row = 0; row < heads * queries_; ++row)
            add_query(row, row / queries_ / (heads / key_heads) * keys_);
        for (std::int64_t row = 0; row < key_heads * keys_; ++row) {
            round_row(results_.key_gradient, row);
            round_row(results_.value_gradient, row);
        }
        return std::move(results_);
    }

private:
    struct Weights {
        std::vector<Real> values;
        Real relative_error = 0;
    };

    Real error_of_sum(std::int64_t terms) const { return 2 * std::sqrt(Real(terms)) * unit_; }

    Weights weights_of(std::int64_t row, std::int64_t first_key) const {
        const Row query = row_of(problem_.queries, row);
        const Row offsets = row_of(problem_.offsets, row % queries_);
        std::vector<Real> weights(keys_);
        Real total = 0;
        Real score_error = 0;
        for (std::int64_t key = 0; key < keys_; ++key) {
            if (std::isinf(offsets[key])) continue;
            const Dot product(query, row_of(problem_.keys, first_key + key));
            const Real score = product.value * problem_.scale + offsets[key];
            total += weights[key] = std::exp(score);
            score_error = std::max(
                score_error, error_of_sum(std::ssize(query)) * product.magnitude * problem_.scale +
                                 4 * unit_ * std::abs(score));
        }
        for (Real& weight : weights) weight = total == 0 ? 0 : weight / total;
        // A weight has its own score's error and the total's, and then joins a sum itself.
        return {weights, 2 * score_error + 2 * error_of_sum(std::max(keys_, queries_))};
    }

    void add_query(std::int64_t row, std::int64_t first_key) {
        const auto [weights, error] = weights_of(row, first_key);
        // Tensor cores take the weights in the operands' dtype.
        const Real forward_error = error + rounding_error(1, problem_.queries.dtype);
        for (std::int64_t key = 0; key < keys_; ++key)
            add_to(results_.output, row, weights[key], weights[key] * forward_error,
                   row_of(problem_.values, first_key + key));
        round_row(results_.output, row);

        const Row cotangent = row_of(problem_.cotangent, row);
        const Dot mean(cotangent, row_of(results_.output.array, row));
        const Real mean_error =
            Dot(cotangent, row_of(results_.output.bounds, problem_.cotangent.shape, row)).magnitude;
        for (std::int64_t key = first_key; const Real weight : weights) {
            const Dot along(cotangent, row_of(problem_.values, key));
            const Real slope = problem_.scale * weight * (along.value - mean.value);
            const auto narrowing = [&](Real x) {
                return problem_.narrows_backward
                           ? rounding_error(std::abs(x), problem_.queries.dtype)
                           : 0;
            };
            const Real slope_error =
                error * std::abs(slope) + problem_.scale * narrowing(slope / problem_.scale) +
                problem_.scale * weight *
                    (error_of_sum(std::ssize(cotangent)) * (along.magnitude + mean.magnitude) +
                     mean_error);
            add_to(results_.query_gradient, row, slope, slope_error, row_of(problem_.keys, key));
            add_to(results_.key_gradient, key, slope, slope_error, row_of(problem_.queries, row));
            add_to(results_.value_gradient, key++, weight, weight * error + narrowing(weight),
                   cotangent);
        }
        round_row(results_.query_gradient, row);
    }

    const AttentionProblem& problem_;
    AttentionResults results_;
    std::int64_t queries_ = problem_.queries.shape[1];
    std::int64_t keys_ = problem_.keys.shape[1];
    Real unit_ = rounding_error(1, problem_.queries.dtype == float64 ? float64 : float32);
};

}  // namespace

AttentionResults attention(const AttentionProblem& problem) {
    return AttentionSolver(problem).solve();
}

}  // namespace fusile::reference
