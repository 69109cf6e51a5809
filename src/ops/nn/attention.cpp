#include <cmath>

#include <fusile/nn.hpp>

#include "ops/attending.hpp"
#include "ops/nn/operands.hpp"
#include "ops/table/op.hpp"

namespace fusile::nn {

Tensor attention(const Operand& queries, const Operand& keys, const Operand& values,
                 const AttentionOptions& options) {
    const Call call("attention", queries);
    const auto as_floats = [&](const Operand& operand) {
        const Tensor& x = operand.tensor(call.op());
        require_kind(call, ir::Domain::floats, as_float(x.dtype()));
        require_ndim(call, x, 2);
        return call.cast(x, as_float(x.dtype()));
    };
    const Tensor q = as_floats(queries);
    const Tensor k = as_floats(keys);
    const Tensor v = as_floats(values);
    if (q.shape(-1) != k.shape(-1) || k.shape(-2) != v.shape(-2)) {
        fail<ShapeError>(
            "attention: the shapes are {}, {} and {}; the keys need the queries' features and the "
            "values' length",
            format_shape(q.shape()), format_shape(k.shape()), format_shape(v.shape()));
    }
    std::vector operands = {q, k, v};
    if (const OptionalTensor& mask = options.mask) {
        require_broadcasts_to(call, mask->shape(), shape_of_scores(call, q, k));
        if (mask->dtype() != bool_ && !is_float(mask->dtype()))
            fail<TypeError>("attention: a mask is bool or a float, not {}", mask->dtype());
        operands.push_back(*mask);
    }
    const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(q.shape(-1))));
    return attend(call, {scale, options.is_causal, options.mask.has_value()}, std::move(operands));
}

FUSILE_FIELDS(AttentionOptions, is_causal, mask, scale)

FUSILE_OP(nn::attention, "queries, keys, values",
          "Scaled dot-product attention. Each operand is (..., heads, length, features).");

}  // namespace fusile::nn
