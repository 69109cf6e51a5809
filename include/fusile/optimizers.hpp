// Optimisers, as PyTorch defines them. A state is a tree that holds the parameters, so it passes
// through `jit` and saves whole. What it keeps of 16-bit parameters is in float32.
#pragma once

#include <fusile/tree.hpp>

namespace fusile::nn {

struct SgdOptions {
    double momentum = 0;
    double weight_decay = 0;
    bool nesterov = false;
};

template <class Parameters>
struct SgdState {
    Parameters parameters;
    Parameters velocity;
    FUSILE_TREE(parameters, velocity)
};

struct AdamWOptions {
    double beta1 = 0.9;
    double beta2 = 0.999;
    double epsilon = 1e-8;
    double weight_decay = 0.01;
};

template <class Parameters>
struct AdamWState {
    Parameters parameters;
    Parameters first_moment;
    Parameters second_moment;
    Tensor steps;  ///< so far, as int64
    FUSILE_TREE(parameters, first_moment, second_moment, steps)
};

}  // namespace fusile::nn

namespace fusile::detail {

/// Gives the gradients, and then their norm.
Tensors clip_grad_norm(const Tensors& gradients, const Operand& max_norm);

Tensor no_history(const Tensor& parameter);
Tensor no_steps(const Tensors& parameters);
/// These take and give the leaves of a state.
Tensors sgd_step(Tensors state, const Tensors& gradients, const Operand& learning_rate,
                 nn::SgdOptions options);
Tensors adamw_step(Tensors state, const Tensors& gradients, const Operand& learning_rate,
                   nn::AdamWOptions options);

}  // namespace fusile::detail

namespace fusile::nn {

/// Scales all the gradients alike, so that the norm of them all is at most `max_norm`. It gives
/// them, and the norm that they had. If that is not finite, they all become NaN.
template <class Parameters>
std::pair<Parameters, Tensor> clip_grad_norm(const Parameters& gradients, const Operand& max_norm) {
    detail::Tensors clipped = detail::clip_grad_norm(tree::leaves(gradients), max_norm);
    Tensor norm = std::move(clipped.back());
    clipped.pop_back();
    return {tree::with_leaves(gradients, std::move(clipped)), std::move(norm)};
}

template <class Parameters>
SgdState<Parameters> sgd_init(const Parameters& parameters) {
    return {parameters, tree::map(detail::no_history, parameters)};
}

template <class Parameters>
SgdState<Parameters> sgd_step(const SgdState<Parameters>& state, const Parameters& gradients,
                              const Operand& learning_rate, SgdOptions options = {}) {
    detail::require_alike("sgd_step", "the parameters and their gradients", state.parameters,
                          gradients);
    return tree::with_leaves(state, detail::sgd_step(tree::leaves(state), tree::leaves(gradients),
                                                     learning_rate, options));
}

template <class Parameters>
AdamWState<Parameters> adamw_init(const Parameters& parameters) {
    return {parameters, tree::map(detail::no_history, parameters),
            tree::map(detail::no_history, parameters), detail::no_steps(tree::leaves(parameters))};
}

template <class Parameters>
AdamWState<Parameters> adamw_step(const AdamWState<Parameters>& state, const Parameters& gradients,
                                  const Operand& learning_rate, AdamWOptions options = {}) {
    detail::require_alike("adamw_step", "the parameters and their gradients", state.parameters,
                          gradients);
    return tree::with_leaves(state, detail::adamw_step(tree::leaves(state), tree::leaves(gradients),
                                                       learning_rate, options));
}

}  // namespace fusile::nn
