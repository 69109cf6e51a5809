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

/// With mean 1.
Tensor exponential(const Operand& key, const Dims& shape, DType dtype = default_float());

// The parameters of these broadcast to `shape`, which by default is theirs, and decide the dtype.
// A tensor of parameters that have no distribution gives NaN, or -1 for a count.

/// With mean and variance `a`. It has a derivative by `a`, which keeps each draw's quantile.
Tensor gamma(const Operand& key, const Operand& a, const std::optional<Dims>& shape = {});
/// Counts, as int64.
Tensor poisson(const Operand& key, const Operand& rate, const std::optional<Dims>& shape = {});
Tensor binomial(const Operand& key, const Operand& trials, const Operand& chance,
                const std::optional<Dims>& shape = {});
/// Standard normal draws between the bounds, which may be infinite, or both far in one tail.
Tensor truncated_normal(const Operand& key, const Operand& lower, const Operand& upper,
                        const std::optional<Dims>& shape = {});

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

struct SobolOptions {
    /// How many of the sequence's first points to leave out.
    Dim skip = 0;
    /// Randomises the points by a digital shift, after which none is on the cube's border.
    std::optional<Tensor> key = {};
    DType dtype = default_float();
};

/// (count, dimensions): points of Sobol's sequence, in SciPy's order, for up to 1,024 dimensions.
Tensor sobol(const Dim& count, std::int64_t dimensions, const SobolOptions& options = {},
             Device device = default_device());

}  // namespace fusile::random
