#include <cmath>
#include <numbers>

#include <fusile/elementwise.hpp>
#include <fusile/linalg.hpp>
#include <fusile/math.hpp>
#include <fusile/nn.hpp>
#include <fusile/random.hpp>
#include <fusile/views.hpp>

#include "base/types/error.hpp"
#include "ops/composite.hpp"
#include "ops/gathering.hpp"
#include "ops/nn/operands.hpp"
#include "ops/table/op.hpp"

namespace fusile::nn {
namespace {

// 1 + tanh and 1 + erf cancel for negative numbers, where `sigmoid` and `erfc` do not. But in
// float32 `erfc` has three times the arithmetic of `erf`, and a GELU would not keep up with memory.
Tensor gelu_in_steps(const Application& x) {
    const WideFloats wide(x.call, x[0]);
    const Tensor& z = wide.values;
    constexpr double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    constexpr double root = std::numbers::sqrt2 / 2;
    if (x.get<bool>("approximate"))
        return wide.finish(z * sigmoid(slope * (z + 0.044715 * z * z * z)));
    return wide.finish(0.5 * z * (z.dtype() == float64 ? erfc(z * -root) : 1 + erf(z * root)));
}

const auto& gelu_op = graph::define_composite({.name = "nn.gelu",
                                               .attributes = {{"approximate", false}},
                                               .result_type = same_floats,
                                               .decompose = gelu_in_steps});

}  // namespace

Tensor linear(const Operand& x, const Operand& weight, const OptionalTensor& bias) {
    const Call call("linear", x);
    require_linear_shapes(call, x.tensor(call.op()), weight.tensor(call.op()).dims());
    return with_bias(call, matmul(x, matrix_transpose(weight)), bias, -1);
}

Tensor embedding(const Operand& indices, const Operand& table) {
    const Call call("embedding", indices);
    require_ndim(call, table.tensor(call.op()), 2, 2);
    return take_by_label(call, table.tensor(call.op()), indices, 0);
}

Tensor conv1d(const Operand& x, const Operand& weight, const OptionalTensor& bias,
              const Conv1dOptions& options) {
    const Call call("conv1d", x);
    return with_bias(call, fusile::conv1d(x, weight, options), bias,
                     channel_axis(options.channels));
}

Tensor conv2d(const Operand& x, const Operand& weight, const OptionalTensor& bias,
              const Conv2dOptions& options) {
    const Call call("conv2d", x);
    return with_bias(call, fusile::conv2d(x, weight, options), bias,
                     channel_axis(options.channels));
}

Tensor conv3d(const Operand& x, const Operand& weight, const OptionalTensor& bias,
              const Conv3dOptions& options) {
    const Call call("conv3d", x);
    return with_bias(call, fusile::conv3d(x, weight, options), bias,
                     channel_axis(options.channels));
}

Tensor gelu(const Operand& x, GeluOptions options) {
    const Call call("gelu", x);
    const Tensor values = as_real_floats(call, x);
    return add_composite(call, {&gelu_op, {options.approximate}}, {&values, 1});
}

Tensor silu(const Operand& x) {
    const Call call("silu", x);
    const WideFloats wide(call, x);
    return wide.finish(wide.values * sigmoid(wide.values));
}

Tensor softplus(const Operand& x, SoftplusOptions options) {
    const Call call("softplus", x);
    const double beta = options.beta;
    if (!std::isfinite(beta) || beta <= 0)
        fail<ValueError>("{}: beta is {}; use a positive number", call.op(), beta);
    const WideFloats wide(call, x);
    const Tensor& z = wide.values;
    if (beta == 1) return wide.finish(logaddexp(z, 0));
    // Past the bound the result is `z`, where the product might overflow.
    return wide.finish(where(z * beta > 40, z, logaddexp(z * beta, 0) / beta));
}

Tensor dropout(const Operand& key, const Operand& x, double rate) {
    const Call call("dropout", key);
    require_share(call, "rate", rate);
    const WideFloats wide(call, x);
    if (rate == 0) return wide.finish(wide.values);
    const Tensor is_kept = random::uniform(key, wide.values.dims()) >= rate;
    return wide.finish(where(is_kept, wide.values * (rate < 1 ? 1 / (1 - rate) : 0), 0));
}

FUSILE_FIELDS(GeluOptions, approximate)
FUSILE_FIELDS(SoftplusOptions, beta)

FUSILE_OP(nn::conv1d, "x, weight, bias=None", "`conv1d`, and a bias for each channel.");
FUSILE_OP(nn::conv2d, "x, weight, bias=None", "`conv2d`, and a bias for each channel.");
FUSILE_OP(nn::conv3d, "x, weight, bias=None", "`conv3d`, and a bias for each channel.");
FUSILE_OP(nn::gelu, "x", "`x` times the normal distribution function of `x`.");
FUSILE_OP(nn::silu, "x, /", "`x * sigmoid(x)`.", elementwise);
FUSILE_OP(nn::softplus, "x", "`log(1 + exp(beta * x)) / beta`, without overflow.");
FUSILE_OP(nn::dropout, "key, x, rate",
          "Zeroes each element with the chance `rate`, and scales the rest to keep the mean.");

}  // namespace fusile::nn
