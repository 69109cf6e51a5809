#include <fusile/optimizers.hpp>

#include <cmath>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/math.hpp>
#include <fusile/reductions.hpp>

#include "ops/nn/clipping.hpp"
#include "ops/nn/operands.hpp"
#include "ops/table/op.hpp"
#include "transforms/lists.hpp"

namespace fusile::detail {
namespace {

void require_gradients(const Call& call, const Tensors& state, const Tensors& gradients) {
    transforms::require_types(call, "the parameters and their gradients",
                              transforms::types_of(transforms::head(state, gradients.size())),
                              gradients);
}

// 1 - beta^steps, which would cancel as written.
Tensor share_seen(const Call& call, double beta, const Tensor& steps, DType dtype) {
    return -expm1(call.cast(steps, dtype) * std::log(beta));
}

}  // namespace

Tensor no_history(const Tensor& parameter) {
    if (!is_float(parameter.dtype()))
        fail<TypeError>("an optimiser's parameters are floats, not {}", parameter.dtype());
    return zeros_like(parameter, widened(parameter.dtype()));
}

Tensor no_steps(const Tensors& parameters) {
    return zeros({}, int64, parameters.empty() ? default_device() : parameters[0].device());
}

Tensors sgd_step(Tensors state, const Tensors& gradients, const Operand& learning_rate,
                 nn::SgdOptions options) {
    const Call call("sgd_step", learning_rate);
    require_gradients(call, state, gradients);
    for (std::size_t i = 0; i < gradients.size(); ++i) {
        const nn::WideFloats parameter(call, state[i]);
        Tensor& velocity = state[gradients.size() + i];
        Tensor direction = call.cast(gradients[i], velocity.dtype());
        if (options.weight_decay != 0)
            direction = direction + options.weight_decay * parameter.values;
        if (options.momentum != 0) {
            velocity = options.momentum * velocity + direction;
            direction = options.nesterov ? direction + options.momentum * velocity : velocity;
        }
        state[i] = parameter.finish(parameter.values - learning_rate * direction);
    }
    return state;
}

Tensors clip_grad_norm(const Tensors& gradients, const Operand& max_norm) {
    const Call call("clip_grad_norm", max_norm);
    return nn::clip_by_norm(call, gradients, max_norm, std::identity());
}

Tensors adamw_step(Tensors state, const Tensors& gradients, const Operand& learning_rate,
                   nn::AdamWOptions options) {
    const Call call("adamw_step", learning_rate);
    require_gradients(call, state, gradients);
    for (const double beta : {options.beta1, options.beta2}) {
        if (!(beta >= 0 && beta < 1))
            fail<ValueError>("adamw_step: a beta is {}; use 0 up to but without 1", beta);
    }
    const Tensor steps = state.back() = state.back() + 1;
    // For each dtype, what the moments are divided by for having started at 0.
    std::map<DType, std::pair<Tensor, Tensor>> corrections;
    for (std::size_t i = 0; i < gradients.size(); ++i) {
        const nn::WideFloats parameter(call, state[i]);
        const DType dtype = parameter.values.dtype();
        if (!corrections.contains(dtype))
            corrections[dtype] = {reciprocal(share_seen(call, options.beta1, steps, dtype)),
                                  rsqrt(share_seen(call, options.beta2, steps, dtype))};
        const auto& [of_first, of_second] = corrections[dtype];
        const Tensor gradient = call.cast(gradients[i], dtype);
        Tensor& first = state[gradients.size() + i];
        Tensor& second = state[2 * gradients.size() + i];
        first = options.beta1 * first + (1 - options.beta1) * gradient;
        second = options.beta2 * second + (1 - options.beta2) * square(gradient);
        const Tensor direction = first * of_first / (sqrt(second) * of_second + options.epsilon);
        state[i] =
            parameter.finish(parameter.values -
                             learning_rate * (direction + options.weight_decay * parameter.values));
    }
    return state;
}

}  // namespace fusile::detail

namespace fusile::nn {

detail::Tensors clip_by_norm(const Call& call, const detail::Tensors& gradients,
                             const Operand& max_norm,
                             const std::function<Tensor(const Tensor&)>& total) {
    if (max_norm.number() && !(Number::from(*max_norm.number(), float64).as_double() >= 0))
        fail<ValueError>("{}: max_norm must be 0 or more", call.op());
    Tensor norm;
    for (const Tensor& gradient : gradients) {
        const Tensor own = vector_norm(WideFloats(call, gradient).values);
        norm = norm.has_value() ? hypot(norm, own) : own;
    }
    if (!norm.has_value()) return {zeros({})};
    norm = total(norm);
    const Tensor factor =
        where(isfinite(norm), where(norm > max_norm, max_norm / norm, 1), std::nan(""));
    detail::Tensors clipped;
    for (const Tensor& gradient : gradients) {
        const WideFloats wide(call, gradient);
        clipped.push_back(wide.finish(wide.values * call.cast(factor, wide.values.dtype())));
    }
    clipped.push_back(norm);
    return clipped;
}

FUSILE_OP_AS(nn::clip_grad_norm, detail::clip_grad_norm, "gradients, max_norm",
             "The gradients with a norm of at most `max_norm`, and then the norm that they had.");

}  // namespace fusile::nn
