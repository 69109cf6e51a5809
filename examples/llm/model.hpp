// A decoder, such as GPT-2 or Llama, with a cache of keys and values.
#pragma once

#include <functional>

#include "linear.hpp"

namespace llm {

/// Layer norm if it has a bias, and else RMS norm.
struct Norm {
    fu::Tensor weight;
    std::optional<fu::Tensor> bias = {};
};

struct Block {
    Norm attention_norm;
    Linear qkv;
    Linear attention_out;
    Norm mlp_norm;
    /// If the MLP is gated, the gates are the first half of its outputs.
    Linear up;
    Linear down;
};

struct Weights {
    Linear words;
    /// The embedding of the positions, if attention does not rotate by them.
    std::optional<fu::Tensor> places;
    Norm last_norm;
    std::vector<Block> blocks;
    Linear head;
};

enum class Activation : std::uint8_t { gelu_tanh, gelu, relu, silu };

/// The defaults are those of GPT-2 small.
struct Config {
    std::int64_t context = 1024;
    std::int64_t heads = 12;
    std::int64_t key_heads = 12;
    double epsilon = 1e-5;
    Activation activation = Activation::gelu_tanh;
    bool is_gated = false;
    std::optional<fu::nn::RopeOptions> rope = {};
    /// Whether attention's scores are divided by the root of a head's width, and by the block's
    /// number from 1.
    bool scales_by_width = true;
    bool scales_by_depth = false;
};

/// For each block, the keys and the values as (2, key heads, features, positions). A token's
/// attention then reads it along its rows.
using Cache = std::vector<fu::Tensor>;

class Model {
public:
    Model(const Weights& weights, const Config& config);

    /// Makes room for so many positions. A cache starts empty and doubles, since a token takes time
    /// for all of its room, filled or not.
    void reserve(Cache& cache, std::int64_t positions) const;

    /// Both put their tokens in the cache, and give the logits of the next. The first takes the
    /// start of a text, and the second later tokens with their positions. Each is traced once for
    /// each number of tokens and size of the cache.
    fu::Tensor prefill(Cache& cache, const fu::Tensor& tokens) const;
    fu::Tensor decode(Cache& cache, const fu::Tensor& tokens, const fu::Tensor& positions) const;

private:
    using Step = std::function<std::pair<fu::Tensor, Cache>(
        Cache&&, const fu::Tensor& tokens, const std::optional<fu::Tensor>& positions)>;

    std::int64_t context_;
    Cache empty_cache_;
    Step step_;
};

/// The mean cross-entropy of each token but the first, given those before it.
fu::Tensor loss(const Weights& weights, const Config& config, const fu::Tensor& tokens);

/// With one adapter on the queries, keys and values of each block.
Weights adapted(Weights weights, const std::vector<Adapter>& adapters);

}  // namespace llm
