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

Tensors softmax_columns(const Tensors& inputs) { return {fu::softmax(inputs[0], 0)}; }

Tensors logsumexp(const Tensors& inputs) { return {fu::logsumexp(inputs[0], -1)}; }

// Without `jit`, differentiating again on each call would take as long as a GPU's kernels do.
Tensors layernorm_grad(const Tensors& inputs) {
    static const auto gradients =
        fu::jit(fu::grad<0, 1, 2>([](const fu::Tensor& x, const fu::Tensor& gain,
                                     const fu::Tensor& bias, const fu::Tensor& weights) {
            return fu::sum(fu::nn::layer_norm(x, gain, bias).astype(fu::float32) * weights);
        }));
    return fu::tree::leaves(gradients(inputs[0], inputs[1], inputs[2], inputs[3]));
}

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

Tensors linear_gelu(const Tensors& inputs) { return bias_gelu({linear(inputs)[0], inputs[2]}); }

Tensors attention(const Tensors& inputs) {
    return {fu::nn::attention(inputs[0], inputs[1], inputs[2], {.is_causal = true})};
}

Tensors attention_grad(const Tensors& inputs) {
    const auto loss = [&](const fu::Tensor& q, const fu::Tensor& k, const fu::Tensor& v) {
        return fu::sum(attention({q, k, v})[0].astype(fu::float32) * inputs[3]);
    };
    return fu::tree::leaves(fu::grad<0, 1, 2>(loss)(inputs[0], inputs[1], inputs[2]));
}

template <int stride>
Tensors conv(const Tensors& inputs) {
    return {
        fu::conv2d(inputs[0], inputs[1], {.stride = stride, .padding = inputs[1].shape(-1) / 2})};
}

// A CPU gets an eighth of the rows, and float32 where a GPU gets bfloat16.
struct Sizes {
    bool is_large;
    std::int64_t divisor = is_large ? 1 : 8;
    fu::DType narrow = is_large ? fu::bfloat16 : fu::float32;

    Input rows(std::int64_t count, std::int64_t length, fu::DType dtype = fu::float32) const {
        return {{count / divisor, length}, dtype};
    }
    std::vector<Input> norm_inputs(const Input& x) const {
        const Input features{{x.shape[1]}, x.dtype};
        return {x, features, features, x};
    }
};

}  // namespace

std::vector<Workload> fusion_suite(bool is_large) {
    const Sizes sizes{is_large};
    const std::int64_t side = is_large ? 8192 : 3000;
    const Input vector{{(1 << 26) / sizes.divisor}};
    const Input matrix = sizes.rows(16384, 4096);
    const Input square{{side, side}};
    const Input activations{matrix.shape, sizes.narrow};
    const Input features{{4096}, sizes.narrow};
    return {
        {"chain", chain, {vector}},
        {"bias_gelu", bias_gelu, {activations, features}},
        {"black_scholes", black_scholes, {vector, vector, vector}},
        {"adam", adam, {vector, vector, vector, vector}},
        {"softmax", softmax, {matrix}},
        {"softmax_vocab", softmax, {sizes.rows(2048, 50257, sizes.narrow)}},
        {"softmax_narrow", softmax, {sizes.rows(1 << 22, 10)}},
        {"logsumexp", logsumexp, {sizes.rows(2048, 50257)}},
        {"residual_rmsnorm", residual_rmsnorm, {activations, activations, features}},
        {"layernorm_grad", layernorm_grad, sizes.norm_inputs(activations), false},
        {"sum_all", sum_all, {vector}},
        {"sum_columns", sum_columns, {matrix}},
        {"transpose_add", transpose_add, {square, square}},
        {"stencil", stencil, {square}},
        {"nbody", nbody, {Input{{is_large ? 16384 : 4096, 3}}}},
        {"cumsum", cumsum, {vector}},
        {"tiny_chain", chain, {Input{{1024}}}},
    };
}

std::vector<Workload> neighbours(bool is_large) {
    const Sizes sizes{is_large};
    const Input odd = sizes.rows(16384, 4099, sizes.narrow);
    const std::int64_t side = is_large ? 8191 : 2048;
    return {
        {"softmax/odd", softmax, {sizes.rows(65536, 1001)}},
        {"softmax/32000", softmax, {sizes.rows(2048, 32000)}},
        {"softmax/128256", softmax, {sizes.rows(1024, 128256, sizes.narrow)}},
        {"softmax/7", softmax, {sizes.rows(1 << 23, 7)}},
        {"softmax/24", softmax, {sizes.rows(1 << 21, 24)}},
        {"softmax_columns/4096", softmax_columns, {sizes.rows(16384, 4096)}},
        {"logsumexp/narrow", logsumexp, {sizes.rows(4096, 50257, sizes.narrow)}},
        {"logsumexp/few_rows", logsumexp, {Input{{8, (1 << 23) / sizes.divisor}}}},
        {"residual_rmsnorm/odd", residual_rmsnorm, {odd, odd, Input{{4099}, odd.dtype}}},
        {"layernorm_grad/768", layernorm_grad,
         sizes.norm_inputs(sizes.rows(65536, 768, sizes.narrow)), false},
        {"layernorm_grad/float32", layernorm_grad, sizes.norm_inputs(sizes.rows(16384, 2048)),
         false},
        {"sum_columns/100", sum_columns, {sizes.rows(1 << 19, 100)}},
        {"transpose_add/side", transpose_add, std::vector(2, Input{{side, side}})},
        {"nbody/10000", nbody, {Input{{is_large ? 10000 : 2500, 3}}}},
        {"cumsum/rows", cumsum, {sizes.rows(16384, 4096)}},
        {"cumsum/odd", cumsum, {Input{{50'000'017 / sizes.divisor}}}},
    };
}

std::vector<Workload> routines(bool is_large) {
    const auto [_, divisor, narrow] = Sizes{is_large};
    const std::int64_t order = is_large ? 4096 : 1024;
    const std::int64_t images = 64 / divisor;
    const Input heads{{8 / divisor, 16, order, 64}, narrow, -1, 1};
    const Input wide_heads{{8 / divisor, 12, 1024, 64}, fu::float32, -1, 1};
    return {
        {"sort", sort, {Input{{(1 << 24) / divisor}}}},
        {"matmul_small", matmul, std::vector(2, Input{{order / 4, order / 4}})},
        {"matmul", matmul, std::vector(2, Input{{order, order}})},
        {"matmul_batched",
         matmul,
         {Input{{96 / divisor, 512, 64}}, Input{{96 / divisor, 64, 512}}}},
        {"linear", linear, {Input{{4096 / divisor, 768}}, Input{{3072, 768}}}},
        {"linear_gelu",
         linear_gelu,
         {Input{{4096 / divisor, 768}, fu::float32, -0.1F, 0.1F}, Input{{3072, 768}},
          Input{{3072}}}},
        {"attention", attention, std::vector(3, heads)},
        {"attention/float32", attention, std::vector(3, wide_heads)},
        {"attention_grad", attention_grad, std::vector(4, wide_heads)},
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
