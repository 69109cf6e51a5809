#include <fusile/elementwise.hpp>
#include <fusile/nn.hpp>
#include <fusile/views.hpp>

#include "ops/nn/operands.hpp"
#include "ops/table/op.hpp"

namespace fusile::nn {
namespace {

template <class Function>
Tensor activation(const char* name, const Operand& x, const Function& function) {
    const Call call(name, x);
    const WideFloats wide(call, x);
    return wide.finish(function(wide.values));
}

Tensor exponential_below_zero(const Tensor& z, double alpha) {
    return where(z > 0, z, alpha * expm1(z));
}

Tensor ramp(const Tensor& z) { return where(z <= -3, 0, where(z >= 3, 1, (z + 3) / 6)); }

}  // namespace

Tensor leaky_relu(const Operand& x, const Operand& slope) {
    return activation("leaky_relu", x, [&](const Tensor& z) { return where(z > 0, z, z * slope); });
}

Tensor elu(const Operand& x, double alpha) {
    return activation("elu", x, [&](const Tensor& z) { return exponential_below_zero(z, alpha); });
}

Tensor selu(const Operand& x) {
    return activation("selu", x, [](const Tensor& z) {
        return 1.0507009873554805 * exponential_below_zero(z, 1.6732632423543772);
    });
}

Tensor hardsigmoid(const Operand& x) { return activation("hardsigmoid", x, ramp); }

Tensor hardswish(const Operand& x) {
    return activation("hardswish", x,
                      [](const Tensor& z) { return where(z <= -3, 0, z * ramp(z)); });
}

Tensor mish(const Operand& x) {
    return activation("mish", x, [](const Tensor& z) { return z * tanh(logaddexp(z, 0)); });
}

Tensor log_sigmoid(const Operand& x) {
    return activation("log_sigmoid", x, [](const Tensor& z) { return -logaddexp(-z, 0); });
}

Tensor glu(const Operand& x, Axis axis) {
    return activation("glu", x, [&](const Tensor& z) {
        const std::vector<Tensor> halves = split(z, 2, axis);
        return halves[0] * sigmoid(halves[1]);
    });
}

FUSILE_OP(nn::leaky_relu, "x, slope=0.01", "`x`, times `slope` where it is negative.");
FUSILE_OP(nn::elu, "x, alpha=1.0", "`x`, or `alpha * expm1(x)` where it is negative.");
FUSILE_OP(nn::selu, "x, /", "An `elu` that keeps the mean 0 and the variance 1.", elementwise);
FUSILE_OP(nn::hardsigmoid, "x, /", "`clip(x / 6 + 0.5, 0, 1)`.", elementwise);
FUSILE_OP(nn::hardswish, "x, /", "`x * hardsigmoid(x)`.", elementwise);
FUSILE_OP(nn::mish, "x, /", "`x * tanh(softplus(x))`.", elementwise);
FUSILE_OP(nn::log_sigmoid, "x, /", "`log(sigmoid(x))`, without underflow.", elementwise);
FUSILE_OP(nn::glu, "x, axis=-1", "The first half of an axis, times the sigmoid of the second.");

}  // namespace fusile::nn
