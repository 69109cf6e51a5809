// The layers of neural networks, as plain functions with PyTorch's layouts. 16-bit floats are
// computed in float32 and rounded once.
#pragma once

#include <cstdint>
#include <optional>

#include <fusile/convolution.hpp>
#include <fusile/tree.hpp>

namespace fusile::nn {

using OptionalTensor = std::optional<Tensor>;

/// `x` is (..., inputs), and `weight` is (outputs, inputs).
Tensor linear(const Operand& x, const Operand& weight, const OptionalTensor& bias = {});

/// The rows of `table` at `indices`. A negative index is out of range.
Tensor embedding(const Operand& indices, const Operand& table);

/// `fu::conv1d` and its like, and a bias for each channel.
Tensor conv1d(const Operand& x, const Operand& weight, const OptionalTensor& bias = {},
              const Conv1dOptions& options = {});
Tensor conv2d(const Operand& x, const Operand& weight, const OptionalTensor& bias = {},
              const Conv2dOptions& options = {});
Tensor conv3d(const Operand& x, const Operand& weight, const OptionalTensor& bias = {},
              const Conv3dOptions& options = {});

struct NormOptions {
    double epsilon = 1e-5;
};

/// Over as many last axes as `weight` has, or else the last one.
Tensor layer_norm(const Operand& x, const OptionalTensor& weight = {},
                  const OptionalTensor& bias = {}, NormOptions options = {});
Tensor rms_norm(const Operand& x, const OptionalTensor& weight = {}, NormOptions options = {});

struct GroupNormOptions {
    double epsilon = 1e-5;
    Channels channels = Channels::first;
};

/// Over each group of channels, in each member of the batch. The weight and the bias go by channel.
Tensor group_norm(const Operand& x, const Dim& groups, const OptionalTensor& weight = {},
                  const OptionalTensor& bias = {}, GroupNormOptions options = {});
/// With a group for each channel.
Tensor instance_norm(const Operand& x, const OptionalTensor& weight = {},
                     const OptionalTensor& bias = {}, GroupNormOptions options = {});

/// For each channel. They start as zeros and ones.
struct RunningStatistics {
    Tensor mean;
    Tensor variance;
    FUSILE_TREE(mean, variance)
};

struct BatchNormOptions {
    /// On, it uses the batch's statistics and updates the running ones. Off, it uses those.
    bool training = true;
    /// The batch's share in the update.
    double momentum = 0.1;
    double epsilon = 1e-5;
    Channels channels = Channels::first;
};

struct BatchNorm {
    Tensor output;
    RunningStatistics statistics;
    FUSILE_TREE(output, statistics)
};

/// Over all the axes but the channels'.
BatchNorm batch_norm(const Operand& x, const OptionalTensor& weight, const OptionalTensor& bias,
                     const RunningStatistics& statistics, BatchNormOptions options = {});

struct GeluOptions {
    /// By `tanh`, as in GPT-2, in place of `erf`.
    bool approximate = false;
};

Tensor gelu(const Operand& x, GeluOptions options = {});
Tensor silu(const Operand& x);
/// With a tensor of slopes, it is PReLU.
Tensor leaky_relu(const Operand& x, const Operand& slope = 0.01);
Tensor elu(const Operand& x, double alpha = 1);
Tensor selu(const Operand& x);
Tensor hardsigmoid(const Operand& x);
Tensor hardswish(const Operand& x);
Tensor mish(const Operand& x);
Tensor log_sigmoid(const Operand& x);
/// The first half of the axis, times the sigmoid of the second.
Tensor glu(const Operand& x, Axis axis = -1);

struct SoftplusOptions {
    /// A larger one makes the bend sharper. It must be positive.
    double beta = 1;
};

/// `log(1 + exp(beta * x)) / beta`, without overflow.
Tensor softplus(const Operand& x, SoftplusOptions options = {});

/// Zeroes each element with the chance `rate`, and scales the rest to keep the mean.
Tensor dropout(const Operand& key, const Operand& x, double rate);

enum class LossReduction : std::uint8_t { mean, sum, none };

struct CrossEntropyOptions {
    LossReduction reduction = LossReduction::mean;
    /// The share of each target that is spread over all the classes.
    double label_smoothing = 0;
    /// A label that adds nothing, and that the mean does not count. By default -100.
    std::optional<std::int64_t> ignore_index = {};
};

/// The classes are the last axis of `logits`. `targets` has integer labels and lacks that axis, or
/// has the chance of each class. A negative label is out of range, unless it is ignored.
Tensor cross_entropy(const Operand& logits, const Operand& targets,
                     CrossEntropyOptions options = {});

struct AttentionOptions {
    /// Each query sees only the keys up to its own. The last query is that of the last key.
    bool is_causal = false;
    /// Broadcasts to (..., queries, keys). Bool says which keys count, and floats add to the
    /// scores.
    OptionalTensor mask = {};
    /// By default, 1 over the square root of the features.
    std::optional<double> scale = {};
};

/// Each operand is (..., heads, length, features). The keys and the values may have fewer heads,
/// each for a group of the queries'. A query that sees no key gives zeros. On tensor cores, the
/// weights of 16-bit operands are rounded to that dtype before they meet the values.
Tensor attention(const Operand& queries, const Operand& keys, const Operand& values,
                 const AttentionOptions& options = {});

struct RopeOptions {
    double base = 10000;
    /// Pair neighbouring features, as GPT-J does, in place of the two halves, as Llama does.
    bool interleaved = false;
    /// How many of the first features are turned. By default, all.
    std::optional<Dim> features = {};
};

/// Rotary position embedding of (..., length, features). `positions` is that of the first token, or
/// else has one for each token, and broadcasts to (..., length).
Tensor rope(const Operand& x, const Operand& positions = 0, const RopeOptions& options = {});

/// With PyTorch's shapes, and its order of the gates.
struct RecurrentWeights {
    Tensor weight_ih;
    Tensor weight_hh;
    OptionalTensor bias_ih = {};
    OptionalTensor bias_hh = {};
    FUSILE_TREE(weight_ih, weight_hh, bias_ih, bias_hh)
};

struct RecurrentOptions {
    /// Go from the last step to the first. The outputs stay beside their inputs.
    bool reverse = false;
};

struct Lstm {
    Tensor outputs;
    Tensor hidden;
    Tensor cell;
    FUSILE_TREE(outputs, hidden, cell)
};

struct Gru {
    Tensor outputs;
    Tensor hidden;
    FUSILE_TREE(outputs, hidden)
};

/// One layer over (steps, ..., inputs). The state starts as zeros unless it is given.
Lstm lstm(const Operand& x, const RecurrentWeights& weights, const OptionalTensor& hidden = {},
          const OptionalTensor& cell = {}, RecurrentOptions options = {});
Gru gru(const Operand& x, const RecurrentWeights& weights, const OptionalTensor& hidden = {},
        RecurrentOptions options = {});

}  // namespace fusile::nn
