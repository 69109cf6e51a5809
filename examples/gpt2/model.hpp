// GPT-2, with a cache of keys and values.
#pragma once

#include <functional>
#include <vector>

#include <fusile/fusile.hpp>

namespace gpt2 {

namespace fu = fusile;

/// A norm's gain and bias, or a linear layer's (outputs, inputs) and bias.
struct Affine {
    fu::Tensor weight;
    fu::Tensor bias;
    FUSILE_TREE(weight, bias)
};

struct Block {
    Affine attention_norm;
    Affine qkv;
    Affine attention_out;
    Affine mlp_norm;
    Affine up;
    Affine down;
    FUSILE_TREE(attention_norm, qkv, attention_out, mlp_norm, up, down)
};

struct Weights {
    /// The rows of the embedding, in pieces that any device can bind.
    std::vector<fu::Tensor> words;
    fu::Tensor places;
    Affine last_norm;
    std::vector<Block> blocks;
    /// The output layer, in pieces likewise. Empty if it is tied to `words`.
    std::vector<fu::Tensor> head = {};
    FUSILE_TREE(words, places, last_norm, blocks, head)
};

enum class Activation : std::uint8_t { gelu_tanh, gelu, relu, silu };

struct Config {
    std::int64_t heads = 12;
    double epsilon = 1e-5;
    Activation activation = Activation::gelu_tanh;
    /// Whether attention's scores are divided by the root of a head's width, and by the block's
    /// number from 1.
    bool scales_by_width = true;
    bool scales_by_depth = false;
};

/// For each block, the keys and the values as (2, heads, features, positions). A token's attention
/// then reads it along its rows.
using Cache = std::vector<fu::Tensor>;

class Model {
public:
    Model(const Weights& weights, Config config);

    std::int64_t context_length() const { return context_length_; }
    Cache empty_cache() const { return empty_cache_(); }

    /// Both put their tokens in the cache, and give the logits of the next. The first takes a whole
    /// prompt, and is compiled for each length. The second takes one token and its position, each
    /// of shape {1}, and is compiled once.
    fu::Tensor prefill(Cache& cache, const fu::Tensor& tokens) const;
    fu::Tensor decode(Cache& cache, const fu::Tensor& token, const fu::Tensor& position) const;

private:
    using Step = std::function<std::pair<fu::Tensor, Cache>(
        Cache&&, const fu::Tensor& tokens, const std::optional<fu::Tensor>& position)>;

    std::int64_t context_length_;
    std::function<Cache()> empty_cache_;
    Step step_;
};

/// Cuts an embedding into the pieces that `Weights` has.
std::vector<fu::Tensor> in_bindable_pieces(const fu::Tensor& words);

}  // namespace gpt2
