#include "ops/attending.hpp"

#include <limits>

#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/linalg.hpp>
#include <fusile/math.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "api/promotion.hpp"
#include "api/tracing.hpp"
#include "base/types/error.hpp"

namespace fusile {
namespace {

// With fewer queries or keys the scores are no larger than the operands, and plain ops fuse with
// their neighbours.
constexpr std::int64_t min_attended_length = 16;
constexpr std::int64_t max_attended_length = 1 << 29;
// The routine keeps a few rows for each invocation in shared memory.
constexpr std::int64_t max_attended_features = 256;

constexpr double hidden = -std::numeric_limits<double>::infinity();

// The queries of a group of heads are just more rows, so no key or value is repeated.
Tensor times_grouped(const Call& call, const Tensor& rows, const Tensor& matrices) {
    if (rows.ndim() < 3 || matrices.ndim() < 3 || rows.shape(-3) == matrices.shape(-3))
        return matmul(rows, matrices);
    const std::int64_t heads = rows.shape(-3);
    const std::int64_t groups = matrices.shape(-3);
    if (groups == 0 || heads % groups != 0)
        fail<ShapeError>("attention: the queries' {} heads do not fall into {} groups", heads,
                         groups);
    const auto regrouped = [&](const Tensor& x, std::int64_t outer, std::int64_t inner) {
        Shape shape = x.shape();
        shape.end()[-3] = outer;
        shape.end()[-2] = inner;
        return call.reshape(x, shape);
    };
    return regrouped(matmul(regrouped(rows, groups, heads / groups * rows.shape(-2)), matrices),
                     heads, rows.shape(-2));
}

// Unlike `softmax`, a row that is all hidden gives zeros.
Tensor weights_of(const Call& call, const Tensor& scores) {
    if (scores.size() == 0) return scores;
    const Tensor peak = max(call.detach(scores), -1, keepdims);
    const Tensor weights = exp(scores - where(peak == hidden, 0, peak));
    const Tensor total = sum(weights, -1, keepdims);
    return weights * reciprocal(where(total == 0, 1, total));
}

std::int64_t heads_of(const Tensor& x) { return x.ndim() > 2 ? x.shape(-3) : 1; }

bool suits_the_routine(const Tensor& q, const Tensor& k, const Tensor& v) {
    const auto [shorter, longer] = std::minmax({q.shape(-2), k.shape(-2)});
    const std::int64_t features = std::max(q.shape(-1), v.shape(-1));
    return q.size() > 0 && k.size() > 0 && v.size() > 0 && q.dtype() == k.dtype() &&
           q.dtype() == v.dtype() && heads_of(k) == heads_of(v) && heads_of(q) % heads_of(k) == 0 &&
           shorter >= min_attended_length && longer <= max_attended_length &&
           features <= max_attended_features &&
           heads_of(q) / heads_of(k) * longer + 8 <=
               target_for(q.device()).max_iterations / (features + 1);
}

}  // namespace

Shape shape_of_scores(const Call& call, const Tensor& queries, const Tensor& keys) {
    return times_grouped(call, queries, matrix_transpose(keys)).shape();
}

Tensor attend_in_steps(const Call& call, const graph::Attention& attention,
                       const std::vector<Tensor>& operands) {
    const auto wide = [&](int i) { return call.cast(operands[i], widened(operands[i].dtype())); };
    Tensor scores = times_grouped(call, wide(0), matrix_transpose(wide(1))) * attention.scale;
    if (attention.has_mask) {
        const Tensor& mask = operands[3];
        scores = mask.dtype() == bool_ ? where(mask, scores, hidden) : scores + mask;
    }
    if (attention.is_causal) {
        const Tensor ahead =
            call.positions(scores, scores.ndim() - 1) - call.positions(scores, scores.ndim() - 2);
        scores = where(ahead <= scores.shape(-1) - scores.shape(-2), scores, hidden);
    }
    return call.cast(times_grouped(call, weights_of(call, scores), wide(2)), operands[0].dtype());
}

Tensor attend(const Call& call, const graph::Attention& attention, std::vector<Tensor> operands) {
    // This form is only recorded, unless it is the one returned.
    Tensor in_steps = attend_in_steps(call, attention, operands);
    if (!suits_the_routine(operands[0], operands[1], operands[2])) return in_steps;

    const Shape& shape = in_steps.shape();
    const Shape batch(shape.begin(), shape.end() - std::min(in_steps.ndim(), 3));
    const std::int64_t heads = heads_of(in_steps);
    const auto with_four_axes = [&](const Tensor& x, const Shape& last) {
        Shape whole = batch;
        whole.insert(whole.end(), last.begin(), last.end());
        return call.reshape(call.expand(x, whole),
                            {element_count(batch), last[0], last[1], last[2]});
    };
    for (Tensor& x : std::span(operands).first(3))
        x = with_four_axes(x, {heads_of(x), x.shape(-2), x.shape(-1)});
    if (attention.has_mask)
        operands[3] = with_four_axes(operands[3], {heads, shape.end()[-2], operands[1].shape(2)});
    const Shape rows = {element_count(batch), heads, shape.end()[-2]};
    const DType dtype = in_steps.dtype();
    return call.reshape(call.add(attention, operands,
                                 {{dtype, {rows[0], heads, rows[2], shape.back()}},
                                  {widened(dtype), {rows[0], heads, rows[2], 2}}}),
                        shape);
}

}  // namespace fusile
