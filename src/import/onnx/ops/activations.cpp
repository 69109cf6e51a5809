#include <fusile/nn.hpp>

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

// 16-bit floats are rounded once.
template <Tensor (*formula)(const NodeCall&, const Tensor&)>
Results activation(const NodeCall& x) {
    const Tensor given = x[0];
    return astype(formula(x, wide(given)), given.dtype());
}

template <Tensor (*formula)(const NodeCall&, const Tensor&)>
Results gated(const NodeCall& x) {
    return astype(formula(x, wide(x[0])) * wide(x[1]), x[0].dtype());
}

Tensor celu_of(const NodeCall& x, const Tensor& y) {
    const double alpha = x.real("alpha", 1);
    return where(y > 0, y, alpha * expm1(y / alpha));
}

Tensor elu_of(const NodeCall& x, const Tensor& y) { return nn::elu(y, x.real("alpha", 1)); }

Tensor gelu_of(const NodeCall& x, const Tensor& y) {
    return nn::gelu(y, {x.choice("approximate", {"none", "tanh"}) == "tanh"});
}

Tensor hard_sigmoid_of(const NodeCall& x, const Tensor& y) {
    return clip(y * x.real("alpha", 0.2) + x.real("beta", 0.5), 0, 1);
}

Tensor selu_of(const NodeCall& x, const Tensor& y) {
    return x.real("gamma", 1.0507009873554805) * nn::elu(y, x.real("alpha", 1.6732632423543772));
}

Tensor shrink_of(const NodeCall& x, const Tensor& y) {
    const double bias = x.real("bias", 0);
    const double reach = x.real("lambd", 0.5);
    return where(y < -reach, y + bias, where(y > reach, y - bias, 0));
}

Tensor softsign_of(const NodeCall& /*x*/, const Tensor& y) { return y / (1 + abs(y)); }

Tensor swish_of(const NodeCall& x, const Tensor& y) { return y * sigmoid(y * x.real("alpha", 1)); }

// Before opset 13 these take all the axes from theirs on as one.
std::vector<int> softmax_axes(const NodeCall& x) {
    if (x.scope.opset() >= 13) return {x.axis(-1)};
    return axes_between(x.axis(1), x.value(0).ndim());
}

Results hardmax_node(const NodeCall& x) {
    const Tensor given = x[0];
    const std::vector<int> axes = softmax_axes(x);
    Dims row = extents(given.dims(), axes[0], axes.back() + 1);
    const Tensor places = arange(element_count(row));
    row.resize(given.ndim() - axes[0], 1);
    return astype(reshape(places, row) == argmax(given, axes, keepdims), given.dtype());
}

}  // namespace

// The greatest logit's term is 1, and would absorb the others.
Tensor log_chances_of(const Tensor& logits, const std::vector<int>& axes) {
    if (is_zero(logits.count())) return wide(logits);
    const Tensor shifted = wide(logits) - max(logits, axes, keepdims);
    const Tensor whole = astype(shifted == 0, shifted.dtype());
    return shifted -
           log1p(sum(exp(shifted) - whole, axes, keepdims) + (sum(whole, axes, keepdims) - 1));
}

Ops activation_ops() {
    using X = const NodeCall&;
    return {
        {"Celu", activation<celu_of>, "alpha"},
        {"Elu", activation<elu_of>, "alpha"},
        {"GeGLU", gated<gelu_of>, "approximate"},
        {"Gelu", activation<gelu_of>, "approximate"},
        {"HardSigmoid", activation<hard_sigmoid_of>, "alpha beta"},
        {"HardSwish", [](X x) -> Results { return nn::hardswish(x[0]); }},
        {"Hardmax", hardmax_node, "axis"},
        {"LeakyRelu", [](X x) -> Results { return nn::leaky_relu(x[0], x.real("alpha", 0.01)); },
         "alpha"},
        {"LogSoftmax",
         [](X x) -> Results { return astype(log_chances_of(x[0], softmax_axes(x)), x[0].dtype()); },
         "axis"},
        {"Mish", [](X x) -> Results { return nn::mish(x[0]); }},
        {"PRelu", [](X x) -> Results { return where(x[0] < 0, x[0] * x[1], x[0]); }},
        {"Relu", [](X x) -> Results { return relu(x[0]); }},
        {"Selu", activation<selu_of>, "alpha gamma"},
        {"Shrink", activation<shrink_of>, "bias lambd"},
        {"Sigmoid", [](X x) -> Results { return sigmoid(x[0]); }},
        {"Softmax", [](X x) -> Results { return softmax(x[0], softmax_axes(x)); }, "axis"},
        {"Softplus", [](X x) -> Results { return nn::softplus(x[0]); }},
        {"Softsign", activation<softsign_of>},
        {"SwiGLU", gated<swish_of>, "alpha"},
        {"Swish", activation<swish_of>, "alpha"},
        {"ThresholdedRelu",
         [](X x) -> Results { return where(x[0] > x.real("alpha", 1), x[0], 0); }, "alpha"},
    };
}

}  // namespace fusile::onnx
