#include <array>

#include "workloads.hpp"

namespace bench {
namespace {

using Mlp = std::array<fu::Tensor, 4>;  // a weight and a bias, twice
using Training = fu::nn::AdamWState<Mlp>;

Tensors jit_call(const Tensors& inputs) {
    static const auto chain =
        fu::jit([](const fu::Tensor& x) { return Tensors{fu::sin(x * 2 + 4) * x + 1}; });
    return chain(inputs[0]);
}

fu::Tensor mlp_loss(const Mlp& mlp, const fu::Tensor& x, const fu::Tensor& labels) {
    const fu::Tensor hidden = fu::relu(fu::nn::linear(x, mlp[0], mlp[1]));
    return fu::nn::cross_entropy(fu::nn::linear(hidden, mlp[2], mlp[3]), labels);
}

// Each call trains on, from the weights that the first was given. It gives the loss.
Tensors mlp_step(const Tensors& inputs) {
    static const auto step =
        fu::jit([](const Training& state, const fu::Tensor& x, const fu::Tensor& labels) {
            const auto [loss, gradients] =
                fu::value_and_grad(mlp_loss)(state.parameters, x, labels);
            return std::pair(fu::nn::adamw_step(state, gradients, 1e-3), loss);
        });
    static Training state = fu::nn::adamw_init(Mlp{inputs[0], inputs[1], inputs[2], inputs[3]});
    Tensors loss(1);
    std::tie(state, loss[0]) = step(std::move(state), inputs[4], inputs[5]);
    return loss;
}

}  // namespace

std::vector<Workload> jit_workloads() {
    const auto small = [](fu::Shape shape) {
        return Input{std::move(shape), fu::float32, -0.05F, 0.05F};
    };
    return {{"jit_call", jit_call, {Input{{1024}}}, false},
            {"mlp_step",
             mlp_step,
             {small({256, 784}), small({256}), small({10, 256}), small({10}),
              Input{{128, 784}, fu::float32, -1, 1}, Input{{128}, fu::int64, 0, 10}},
             false}};
}

}  // namespace bench
