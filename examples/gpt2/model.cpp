#include "model.hpp"

#include <cmath>

namespace gpt2 {
namespace {

using fu::Tensor;
using Position = std::optional<Tensor>;  // of a single token; a prompt starts at 0

constexpr std::int64_t webgpu_binding_bytes = 128 << 20;

Tensor linear(const Tensor& x, const Affine& layer) {
    return fu::nn::linear(x, layer.weight, layer.bias);
}

Tensor embed(const std::vector<Tensor>& words, const Tensor& tokens) {
    Tensor rows;
    for (std::int64_t first = 0; const Tensor& piece : words) {
        const Tensor own = fu::take(piece, tokens - first, 0, {.mode = fu::IndexMode::clamp});
        rows = first == 0 ? own : fu::where(fu::expand_dims(tokens, 1) >= first, own, rows);
        first += piece.shape(0);
    }
    return rows;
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

double scale_of_scores(const Config& config, std::int64_t features, int depth) {
    return (config.scales_by_width ? 1 / std::sqrt(static_cast<double>(features)) : 1) /
           (config.scales_by_depth ? depth : 1);
}

// `qkv` is (3, heads, tokens, features).
Tensor attend(const Tensor& qkv, double scale, Tensor& cache, const Position& position) {
    const std::vector<Tensor> own = fu::unstack(qkv);
    const Tensor entries = fu::matrix_transpose(fu::slice(qkv, {{1}}));
    if (!position) {
        cache = fu::slice_scatter(cache, entries, -1, 0);
        return fu::nn::attention(own[0], own[1], own[2], {.is_causal = true, .scale = scale});
    }
    cache = fu::index_set(cache, *position, entries, -1, {.mode = fu::IndexMode::clamp});
    const std::vector<Tensor> all = fu::unstack(fu::matrix_transpose(cache));
    const Tensor is_past = fu::arange(cache.shape(-1), fu::int32, cache.device()) <= *position;
    return fu::nn::attention(own[0], all[0], all[1], {.mask = is_past, .scale = scale});
}

Tensor forward(const Weights& weights, const Config& config, Cache& cache, const Tensor& tokens,
               const Position& position) {
    const auto norm = [&](const Tensor& x, const Affine& layer) {
        return fu::nn::layer_norm(x, layer.weight, layer.bias, {config.epsilon});
    };
    const std::int64_t count = tokens.size();
    Tensor x = embed(weights.words, tokens) +
               (position ? fu::take(weights.places, *position, 0, {.mode = fu::IndexMode::clamp})
                         : fu::narrow(weights.places, 0, 0, count));
    for (int depth = 0; const Block& block : weights.blocks) {
        const Tensor qkv = fu::reshape(linear(norm(x, block.attention_norm), block.qkv),
                                       {count, 3, config.heads, -1});
        const double scale = scale_of_scores(config, qkv.shape(-1), ++depth);
        const Tensor mixed = attend(fu::moveaxis(qkv, 0, 2), scale, cache[depth - 1], position);
        x = x + linear(fu::reshape(fu::swapaxes(mixed, 0, 1), {count, -1}), block.attention_out);
        x = x + linear(activate(linear(norm(x, block.mlp_norm), block.up), config.activation),
                       block.down);
    }
    const Tensor last = norm(fu::take(x, -1, 0), weights.last_norm);
    std::vector<Tensor> logits;
    for (const Tensor& piece : weights.head.empty() ? weights.words : weights.head)
        logits.push_back(fu::matmul(piece, last));
    return fu::concat(logits);
}

}  // namespace

Model::Model(const Weights& weights, Config config)
    : context_length_(weights.places.shape(0)),
      empty_cache_([places = weights.places, blocks = weights.blocks.size(), config] {
          Cache cache(blocks);
          for (Tensor& entries : cache)
              entries =
                  fu::zeros({2, config.heads, places.shape(1) / config.heads, places.shape(0)},
                            places.dtype(), places.device());
          return cache;
      }),
      step_(fu::jit([weights, config](Cache cache, const Tensor& tokens, const Position& position) {
          const Tensor logits = forward(weights, config, cache, tokens, position);
          return std::pair(logits, cache);
      })) {}

// The cache is donated, and so is updated in place.
Tensor Model::prefill(Cache& cache, const Tensor& tokens) const {
    Tensor logits;
    std::tie(logits, cache) = step_(std::move(cache), tokens, std::nullopt);
    return logits;
}

Tensor Model::decode(Cache& cache, const Tensor& token, const Tensor& position) const {
    Tensor logits;
    std::tie(logits, cache) = step_(std::move(cache), token, position);
    return logits;
}

std::vector<Tensor> in_bindable_pieces(const Tensor& words) {
    return fu::chunk(words, words.nbytes() / webgpu_binding_bytes + 1);
}

}  // namespace gpt2
