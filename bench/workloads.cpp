#include "workloads.hpp"

#include <algorithm>
#include <numbers>

namespace bench {
namespace {

fu::Tensor normal_cdf(const fu::Tensor& x) {
    return 0.5 * (1 + fu::erf(x * (std::numbers::sqrt2 / 2)));
}

Tensors chain(const Tensors& inputs) {
    const fu::Tensor& x = inputs[0];
    return {fu::sin(x * 2 + 4) * x + 1};
}

Tensors bias_gelu(const Tensors& inputs) {
    const fu::Tensor y = inputs[0].astype(fu::float32) + inputs[1].astype(fu::float32);
    return {(0.5 * y * (1 + fu::erf(y * (std::numbers::sqrt2 / 2)))).astype(inputs[0].dtype())};
}

Tensors black_scholes(const Tensors& inputs) {
    const fu::Tensor& spot = inputs[0];
    const fu::Tensor& strike = inputs[1];
    const fu::Tensor& years = inputs[2];
    const fu::Tensor deviation = 0.3 * fu::sqrt(years);
    const fu::Tensor d1 = (fu::log(spot / strike) + 0.065 * years) / deviation;
    return {spot * normal_cdf(d1) - strike * fu::exp(-0.02 * years) * normal_cdf(d1 - deviation)};
}

Tensors adam(const Tensors& inputs) {
    const fu::Tensor& weights = inputs[0];
    const fu::Tensor& gradient = inputs[1];
    const fu::Tensor mean = 0.9 * inputs[2] + 0.1 * gradient;
    const fu::Tensor variance = 0.999 * inputs[3] + 0.001 * gradient * gradient;
    return {weights - 1e-3 * mean / (fu::sqrt(variance) + 1e-8), mean, variance};
}

Tensors softmax(const Tensors& inputs) { return {fu::softmax(inputs[0], -1)}; }

Tensors residual_rmsnorm(const Tensors& inputs) {
    const fu::DType dtype = inputs[0].dtype();
    const fu::Tensor hidden = inputs[0].astype(fu::float32) + inputs[1].astype(fu::float32);
    const fu::Tensor scale = fu::rsqrt(fu::mean(hidden * hidden, -1, fu::keepdims) + 1e-6);
    return {hidden.astype(dtype), (hidden * scale * inputs[2]).astype(dtype)};
}

Tensors sum_all(const Tensors& inputs) { return {fu::sum(inputs[0])}; }

Tensors sum_columns(const Tensors& inputs) { return {fu::sum(inputs[0], 0)}; }

Tensors transpose_add(const Tensors& inputs) { return {fu::transpose(inputs[0]) + inputs[1]}; }

Tensors stencil(const Tensors& inputs) {
    const fu::Tensor& grid = inputs[0];
    return {0.25 * (fu::slice(grid, {{0, -2}, {1, -1}}) + fu::slice(grid, {{2}, {1, -1}}) +
                    fu::slice(grid, {{1, -1}, {0, -2}}) + fu::slice(grid, {{1, -1}, {2}}))};
}

Tensors nbody(const Tensors& inputs) {
    const fu::Tensor offsets = fu::expand_dims(inputs[0], 0) - fu::expand_dims(inputs[0], 1);
    const fu::Tensor nearness = fu::rsqrt(fu::sum(offsets * offsets, -1, fu::keepdims) + 1e-3);
    return {fu::sum(offsets * (nearness * nearness * nearness), 1)};
}

Tensors cumsum(const Tensors& inputs) { return {fu::cumulative_sum(inputs[0], -1)}; }
Tensors sort(const Tensors& inputs) { return {fu::sort(inputs[0])}; }
Tensors matmul(const Tensors& inputs) { return {fu::matmul(inputs[0], inputs[1])}; }

Tensors linear(const Tensors& inputs) { return {fu::matmul(inputs[0], fu::transpose(inputs[1]))}; }

template <int stride>
Tensors conv(const Tensors& inputs) {
    return {
        fu::conv2d(inputs[0], inputs[1], {.stride = stride, .padding = inputs[1].shape(-1) / 2})};
}

}  // namespace

std::vector<Workload> tensor_workloads(bool is_large) {
    // A CPU gets an eighth of the rows, and float32 where a GPU gets bfloat16.
    const std::int64_t divisor = is_large ? 1 : 8;
    const fu::DType narrow = is_large ? fu::bfloat16 : fu::float32;
    const std::int64_t side = is_large ? 8192 : 3000;
    const std::int64_t order = is_large ? 4096 : 1024;
    const std::int64_t images = 64 / divisor;
    const Input vector{{(1 << 26) / divisor}};
    const Input matrix{{16384 / divisor, 4096}};
    const Input square{{side, side}};
    const Input activations{matrix.shape, narrow};
    const Input features{{4096}, narrow};
    return {
        {"chain", chain, {vector}},
        {"bias_gelu", bias_gelu, {activations, features}},
        {"black_scholes", black_scholes, {vector, vector, vector}},
        {"adam", adam, {vector, vector, vector, vector}},
        {"softmax", softmax, {matrix}},
        {"softmax_vocab", softmax, {Input{{2048 / divisor, 50257}, narrow}}},
        {"softmax_narrow", softmax, {Input{{(1 << 22) / divisor, 10}}}},
        {"residual_rmsnorm", residual_rmsnorm, {activations, activations, features}},
        {"sum_all", sum_all, {vector}},
        {"sum_columns", sum_columns, {matrix}},
        {"transpose_add", transpose_add, {square, square}},
        {"stencil", stencil, {square}},
        {"nbody", nbody, {Input{{is_large ? 16384 : 4096, 3}}}},
        {"tiny_chain", chain, {Input{{1024}}}},

        {"cumsum", cumsum, {matrix}},
        {"sort", sort, {Input{{(1 << 24) / divisor}}}},
        {"matmul_small", matmul, std::vector(2, Input{{order / 4, order / 4}})},
        {"matmul", matmul, std::vector(2, Input{{order, order}})},
        {"matmul_batched",
         matmul,
         {Input{{96 / divisor, 512, 64}}, Input{{96 / divisor, 64, 512}}}},
        {"linear", linear, {Input{{4096 / divisor, 768}}, Input{{3072, 768}}}},
        // Layers of ResNet.
        {"conv_stem", conv<2>, {Input{{images, 3, 224, 224}}, Input{{64, 3, 7, 7}}}},
        {"conv_early", conv<1>, {Input{{images, 64, 56, 56}}, Input{{64, 64, 3, 3}}}},
        {"conv_pointwise", conv<1>, {Input{{images, 256, 56, 56}}, Input{{64, 256, 1, 1}}}},
        {"conv_strided", conv<2>, {Input{{images, 128, 56, 56}}, Input{{128, 128, 3, 3}}}},
        {"conv_late", conv<1>, {Input{{images, 256, 14, 14}}, Input{{256, 256, 3, 3}}}},
    };
}

bool is_gpu(fu::Device device) { return device.name() != "cpu"; }

std::vector<Workload> select_workloads(std::vector<Workload> all,
                                       const std::vector<std::string>& names) {
    if (names.empty()) return all;
    std::vector<Workload> selected;
    for (const std::string& name : names) {
        const auto found = std::ranges::find(all, name, &Workload::name);
        if (found == all.end()) {
            std::string message = "there is no workload '" + name + "'; choose from";
            for (const Workload& workload : all) message += ' ' + workload.name;
            throw fu::ValueError(message);
        }
        selected.push_back(*found);
    }
    return selected;
}

}  // namespace bench
