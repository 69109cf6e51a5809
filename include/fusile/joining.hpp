// Tensors made of others' elements.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

#include <fusile/tensor.hpp>
#include <fusile/views.hpp>

namespace fusile {

/// End to end along an axis that they have. The dtypes promote.
Tensor concat(const std::vector<Tensor>& tensors, Axis axis = 0,
              CallSite site = CallSite::current());
/// Along a new axis.
Tensor stack(const std::vector<Tensor>& tensors, Axis axis = 0,
             CallSite site = CallSite::current());

/// Each position of the axis several times over. Without an axis, `x` is flattened first.
/// `repeats` is a number, a Dim, or a tensor with one for each position, which is then evaluated.
Tensor repeat(const Operand& x, const Operand& repeats, std::optional<Axis> axis = {});

/// Moves the elements on by `shift`, and round. By default that is in row-major order.
Tensor roll(const Operand& x, const Position& shift, const Axes& axes = {});
/// With a shift for each axis.
Tensor roll(const Operand& x, const Dims& shifts, const std::vector<int>& axes);
inline Tensor roll(const Operand& x, std::initializer_list<Dim> shifts,
                   const std::vector<int>& axes) {
    return roll(x, Dims(shifts), axes);
}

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
    Dim before = 0;
    Dim after = 0;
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
