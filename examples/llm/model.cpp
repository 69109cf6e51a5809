#include "model.hpp"

#include <bit>
#include <cmath>

namespace llm {
namespace {

using fu::Tensor;
using Positions = std::optional<Tensor>;  // none at the start of a text

// Attending to this many positions takes little time beside the weights.
constexpr std::int64_t least_cache = 256;

Tensor normalised(const Tensor& x, const Norm& norm, const Config& config) {
    return norm.bias ? fu::nn::layer_norm(x, norm.weight, norm.bias, {config.epsilon})
                     : fu::nn::rms_norm(x, norm.weight, {config.epsilon});
}

Tensor activate(const Tensor& x, Activation activation) {
    switch (activation) {
    case Activation::gelu_tanh: return fu::nn::gelu(x, {.approximate = true});
    case Activation::gelu: return fu::nn::gelu(x);
    case Activation::relu: return fu::relu(x);
    case Activation::silu: return fu::nn::silu(x);
    }
    throw fu::ValueError("there is no such activation");
}

Tensor mlp(const Tensor& x, const Block& block, const Config& config) {
    if (!config.is_gated) return block.down(activate(block.up(x), config.activation));
    const std::vector<Tensor> halves = fu::split(block.up(x), 2, -1);
    return block.down(activate(halves[0], config.activation) * halves[1]);
}

double scale_of_scores(const Config& config, std::int64_t features, int depth) {
    return (config.scales_by_width ? 1 / std::sqrt(static_cast<double>(features)) : 1) /
           (config.scales_by_depth ? depth : 1);
}

// `qkv` is (the heads of the queries, of the keys and of the values, tokens, features).
Tensor attend(const Tensor& qkv, const Config& config, double scale, Tensor& cache,
              const Positions& positions) {
    Tensor queries = fu::slice(qkv, {{0, config.heads}});
    Tensor entries = fu::reshape(fu::slice(qkv, {{config.heads}}),
                                 {2, config.key_heads, qkv.dim(1), qkv.dim(2)});
    if (config.rope) {
        // The queries and the keys take one kernel together.
        const Tensor both = fu::slice(qkv, {{0, config.heads + config.key_heads}});
        const Tensor rotated = positions ? fu::nn::rope(both, *positions, *config.rope)
                                         : fu::nn::rope(both, 0, *config.rope);
        queries = fu::slice(rotated, {{0, config.heads}});
        entries = fu::stack({fu::slice(rotated, {{config.heads}}), fu::unstack(entries)[1]});
    }
    if (!positions) {
        if (cache.has_value())
            cache = fu::slice_scatter(cache, fu::matrix_transpose(entries), -1, 0);
        const std::vector<Tensor> own = fu::unstack(entries);
        return fu::nn::attention(queries, own[0], own[1], {.is_causal = true, .scale = scale});
    }
    cache = fu::index_set(cache, *positions, fu::matrix_transpose(entries), -1,
                          {.mode = fu::IndexMode::clamp});
    const std::vector<Tensor> all = fu::unstack(fu::matrix_transpose(cache));
    const Tensor is_past =
        fu::arange(cache.shape(-1), fu::int32, cache.device()) <= fu::expand_dims(*positions, 1);
    return fu::nn::attention(queries, all[0], all[1], {.mask = is_past, .scale = scale});
}

// Each token's state after the last block. A cache whose tensors have no value stays so.
Tensor forward(const Weights& weights, const Config& config, Cache& cache, const Tensor& tokens,
               const Positions& positions) {
    const std::int64_t count = tokens.size();
    Tensor x = weights.words.rows_at(tokens, weights.last_norm.weight.dtype());
    if (const auto& places = weights.places) {
        x = x + (positions ? fu::take(*places, *positions, 0, {.mode = fu::IndexMode::clamp})
                           : fu::narrow(*places, 0, 0, count));
    }
    for (int depth = 0; const Block& block : weights.blocks) {
        const Tensor qkv = fu::reshape(block.qkv(normalised(x, block.attention_norm, config)),
                                       {count, config.heads + 2 * config.key_heads, -1});
        const double scale = scale_of_scores(config, qkv.shape(-1), ++depth);
        const Tensor mixed =
            attend(fu::swapaxes(qkv, 0, 1), config, scale, cache[depth - 1], positions);
        x = x + block.attention_out(fu::reshape(fu::swapaxes(mixed, 0, 1), {count, -1}));
        x = x + mlp(normalised(x, block.mlp_norm, config), block, config);
    }
    return x;
}

Tensor logits_of(const Tensor& states, const Weights& weights, const Config& config) {
    return weights.head(normalised(states, weights.last_norm, config));
}

}  // namespace

Model::Model(const Weights& weights, const Config& config)
    : context_(config.context),
      step_(
          fu::jit([weights, config](Cache cache, const Tensor& tokens, const Positions& positions) {
              const Tensor states = forward(weights, config, cache, tokens, positions);
              return std::pair(logits_of(fu::take(states, -1, 0), weights, config), cache);
          })) {
    for (const Block& block : weights.blocks) {
        const std::int64_t features = block.attention_out.inputs() / config.heads;
        const Tensor& gain = block.attention_norm.weight;
        empty_cache_.push_back(
            fu::zeros({2, config.key_heads, features, 0}, gain.dtype(), gain.device()));
    }
}

void Model::reserve(Cache& cache, std::int64_t positions) const {
    if (cache.empty()) cache = empty_cache_;
    const auto doubled = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(positions));
    const std::int64_t room = std::min(std::max(doubled, least_cache), context_);
    for (Tensor& entries : cache) {
        if (entries.shape(-1) >= positions) return;
        entries = fu::pad(entries, {{}, {}, {}, {0, room - entries.shape(-1)}});
    }
}

// The cache is donated, and so is updated in place.
Tensor Model::prefill(Cache& cache, const Tensor& tokens) const {
    Tensor logits;
    std::tie(logits, cache) = step_(std::move(cache), tokens, std::nullopt);
    return logits;
}

Tensor Model::decode(Cache& cache, const Tensor& tokens, const Tensor& positions) const {
    Tensor logits;
    std::tie(logits, cache) = step_(std::move(cache), tokens, positions);
    return logits;
}

Tensor loss(const Weights& weights, const Config& config, const Tensor& tokens) {
    Cache none(weights.blocks.size());
    const Tensor states = forward(weights, config, none, fu::slice(tokens, {{0, -1}}), {});
    return fu::nn::cross_entropy(logits_of(states, weights, config).astype(fu::float32),
                                 fu::slice(tokens, {{1}}));
}

Weights adapted(Weights weights, const std::vector<Adapter>& adapters) {
    for (std::size_t number = 0; Block & block : weights.blocks)
        block.qkv.adapter = adapters.at(number++);
    return weights;
}

}  // namespace llm
