#include <cmath>
#include <limits>

#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/linalg.hpp>
#include <fusile/math.hpp>
#include <fusile/nn.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "nn/operands.hpp"

namespace fusile::nn {
namespace {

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

}  // namespace

Tensor attention(const Operand& queries, const Operand& keys, const Operand& values,
                 const AttentionOptions& options) {
    const Call call("attention", queries);
    const WideFloats q(call, queries);
    const WideFloats k(call, keys);
    const WideFloats v(call, values);
    for (const WideFloats* x : {&q, &k, &v}) require_ndim(call, x->values, 2);
    if (q.values.shape(-1) != k.values.shape(-1) || k.values.shape(-2) != v.values.shape(-2)) {
        fail<ShapeError>(
            "attention: the shapes are {}, {} and {}; the keys need the queries' features and the "
            "values' length",
            format_shape(q.values.shape()), format_shape(k.values.shape()),
            format_shape(v.values.shape()));
    }
    const double scale =
        options.scale.value_or(1 / std::sqrt(static_cast<double>(q.values.shape(-1))));
    Tensor scores = times_grouped(call, q.values, matrix_transpose(k.values)) * scale;
    if (const OptionalTensor& mask = options.mask) {
        require_broadcasts_to(call, mask->shape(), scores.shape());
        if (is_integer(mask->dtype()))
            fail<TypeError>("attention: a mask is bool or a float, not {}", mask->dtype());
        scores = mask->dtype() == bool_ ? where(*mask, scores, hidden) : scores + *mask;
    }
    if (options.is_causal) {
        const Tensor ahead =
            call.positions(scores, scores.ndim() - 1) - call.positions(scores, scores.ndim() - 2);
        scores = where(ahead <= scores.shape(-1) - scores.shape(-2), scores, hidden);
    }
    return q.finish(times_grouped(call, weights_of(call, scores), v.values));
}

}  // namespace fusile::nn
