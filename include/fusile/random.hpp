// Random numbers from explicit keys. A value is a function of its key and its position, so it fuses
// like any other op and comes from the same bits on every device. Use each key once, and `split` it
// for more. The bits are those of Threefry-2x32, and the same as JAX's.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include <fusile/tensor.hpp>

namespace fusile::random {

/// A key is a uint64 tensor of shape `{}`. What is drawn from it goes to its device.
Tensor key(std::uint64_t seed, Device device = default_device());

/// A list of keys, which `vmap` and `scan` take for one tensor, and go through key by key.
struct Keys : std::vector<Tensor> {
    using vector::vector;
    Tensor stacked() const;
};

std::array<Tensor, 2> split(const Operand& key);
Keys split(const Operand& key, std::int64_t count);
/// The key that `split` would give at this position. A tensor of positions gives one of keys.
Tensor fold_in(const Operand& key, const Operand& position);

/// Of an unsigned dtype.
Tensor bits(const Operand& key, const Dims& shape, DType dtype = uint32);

struct UniformOptions {
    double low = 0;
    double high = 1;
    DType dtype = default_float();
};

/// From `low` up to but without `high`.
Tensor uniform(const Operand& key, const Dims& shape, UniformOptions options = {});

/// With mean 0 and variance 1.
Tensor normal(const Operand& key, const Dims& shape, DType dtype = default_float());

/// From `low` up to but without `high`.
Tensor integers(const Operand& key, const Dims& shape, Scalar low, Scalar high,
                DType dtype = int64);

/// A tensor shuffled along an axis, or the numbers below a given one in random order.
Tensor permutation(const Operand& key, const Operand& x, Axis axis = 0);

struct CategoricalOptions {
    /// Of the result, which the other axes of the logits broadcast to. By default, theirs.
    std::optional<Dims> shape = {};
};

/// Positions along `axis`, with the chances `softmax(logits, axis)`.
Tensor categorical(const Operand& key, const Operand& logits, Axis axis = -1,
                   const CategoricalOptions& options = {});

}  // namespace fusile::random
