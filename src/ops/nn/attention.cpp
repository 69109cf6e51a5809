#include <cmath>

#include <fusile/nn.hpp>

#include "ops/attending.hpp"
#include "ops/composite.hpp"
#include "ops/nn/operands.hpp"
#include "ops/table/op.hpp"

namespace fusile::nn {

namespace {

graph::TensorType attention_type(const Application& x) {
    for (const Tensor& operand : x.operands.first(3)) {
        require_kind(x.call, ir::Domain::floats, operand.dtype());
        require_ndim(x.call, operand, 2);
    }
    const Tensor& q = x[0];
    const Tensor& k = x[1];
    const Tensor& v = x[2];
    if (q.dim(-1) != k.dim(-1) || k.dim(-2) != v.dim(-2)) {
        fail<ShapeError>(
            "attention: the shapes are {}, {} and {}; the keys need the queries' features and the "
            "values' length",
            format_shape(q.dims()), format_shape(k.dims()), format_shape(v.dims()));
    }
    const AttentionShapes shapes(x.call, x.operands);
    for (const Tensor& mask : x.operands.subspan(3)) {
        require_broadcasts_to(x.call, mask.dims(), shapes.scores);
        if (mask.dtype() != bool_ && !is_float(mask.dtype()))
            fail<TypeError>("attention: a mask is bool or a float, not {}", mask.dtype());
    }
    return {q.dtype(), shapes.result};
}

Tensor decompose_attention(const Application& x) {
    return attend(x.call, {x.get<double>("scale"), x.get<bool>("is_causal"), x.operands.size() > 3},
                  {x.operands.begin(), x.operands.end()}, x.target);
}

// (queries, keys, values, and perhaps a mask).
const auto& attention_op =
    graph::define_composite({.name = "nn.attention",
                             .attributes = {{"scale", 1.0}, {"is_causal", false}},
                             .least_operands = 3,
                             .most_operands = 4,
                             .result_type = attention_type,
                             .decompose = decompose_attention,
                             .is_stored = always_stored});

}  // namespace

Tensor attention(const Operand& queries, const Operand& keys, const Operand& values,
                 const AttentionOptions& options) {
    const Call call("attention", queries);
    std::vector<Tensor> operands;
    for (const Operand* x : {&queries, &keys, &values})
        operands.push_back(as_real_floats(call, *x));
    if (options.mask) operands.push_back(*options.mask);
    require_ndim(call, operands[0], 2);
    const double scale = options.scale
                             ? *options.scale
                             : 1 / std::sqrt(static_cast<double>(operands[0].dim(-1).value()));
    return add_composite(call, {&attention_op, {scale, options.is_causal}}, operands);
}

FUSILE_FIELDS(AttentionOptions, is_causal, mask, scale)

FUSILE_OP(nn::attention, "queries, keys, values",
          "Scaled dot-product attention. Each operand is (..., heads, length, features).");

}  // namespace fusile::nn
