// Tensors made of others' elements.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <fusile/tensor.hpp>

namespace fusile {

/// End to end along an axis that they have. The dtypes promote.
Tensor concat(const std::vector<Tensor>& tensors, Axis axis = 0,
              CallSite site = CallSite::current());
/// Along a new axis.
Tensor stack(const std::vector<Tensor>& tensors, Axis axis = 0,
             CallSite site = CallSite::current());

/// Each position of the axis several times over. Without an axis, `x` is flattened first.
/// `repeats` is a number, or a tensor with one for each position, which is then evaluated.
Tensor repeat(const Operand& x, const Operand& repeats, std::optional<Axis> axis = {});

/// Moves the elements on by `shift`, and round. By default that is in row-major order.
Tensor roll(const Operand& x, std::int64_t shift, const Axes& axes = {});
/// With a shift for each axis.
Tensor roll(const Operand& x, const std::vector<std::int64_t>& shifts,
            const std::vector<int>& axes);

struct DiffOptions {
    /// How many times over.
    std::int64_t n = 1;
    /// Joined to the ends of the axis first.
    std::optional<Tensor> prepend = {};
    std::optional<Tensor> append = {};
};

/// Each element less the one before it.
Tensor diff(const Operand& x, Axis axis = -1, const DiffOptions& options = {});

struct Padding {
    std::int64_t before = 0;
    std::int64_t after = 0;
};

/// What lies beyond `a b c`.
enum class PadMode : std::uint8_t {
    constant,
    edge,     ///< a a | a b c | c c
    reflect,  ///< c b | a b c | b a
    wrap,     ///< b c | a b c | a b
};

struct PadOptions {
    PadMode mode = PadMode::constant;
    Scalar value = false;
};

/// `widths` has a Padding for each axis, or one for all.
Tensor pad(const Operand& x, const std::vector<Padding>& widths, PadOptions options = {});

}  // namespace fusile
