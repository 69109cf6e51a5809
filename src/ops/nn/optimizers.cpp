#include <fusile/optimizers.hpp>

#include <cmath>

#include <fusile/elementwise.hpp>
#include <fusile/math.hpp>

#include "ops/nn/operands.hpp"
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
