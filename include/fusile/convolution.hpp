// Convolutions, which are cross-correlations, and pooling. Inputs are (batch, channels, length),
// (batch, channels, height, width) or (batch, channels, depth, height, width), unless their
// channels are last.
#pragma once

#include <cstdint>
#include <optional>

#include <fusile/tensor.hpp>

namespace fusile {

/// One number for both axes, or `{height, width}`.
struct Size2d {
    constexpr Size2d(std::int64_t both) : height(both), width(both) {}
    constexpr Size2d(std::int64_t down, std::int64_t across) : height(down), width(across) {}

    std::int64_t height;
    std::int64_t width;
};

/// One number for all three axes, or `{depth, height, width}`.
struct Size3d {
    constexpr Size3d(std::int64_t all) : depth(all), height(all), width(all) {}
    constexpr Size3d(std::int64_t through, std::int64_t down, std::int64_t across)
        : depth(through), height(down), width(across) {}

    std::int64_t depth;
    std::int64_t height;
    std::int64_t width;
};

enum class Channels : std::uint8_t { first, last };

template <class Size>
struct ConvOptions {
    Size stride = 1;
    /// Zeros on both sides.
    Size padding = 0;
    /// For a transposed convolution: which of the input sizes that give this output is meant.
    Size output_padding = 0;
    Size dilation = 1;
    std::int64_t groups = 1;
    /// Of the input and the result. The weights' layout is always the same.
    Channels channels = Channels::first;
    /// The padding at the end of each axis, where it differs from that at the start.
    std::optional<Size> padding_after = {};
};

using Conv1dOptions = ConvOptions<std::int64_t>;
using Conv2dOptions = ConvOptions<Size2d>;
using Conv3dOptions = ConvOptions<Size3d>;

/// The weights are (outputs, inputs / groups, window...).
Tensor conv1d(const Operand& x, const Operand& weights, const Conv1dOptions& options = {});
Tensor conv2d(const Operand& x, const Operand& weights, const Conv2dOptions& options = {});
Tensor conv3d(const Operand& x, const Operand& weights, const Conv3dOptions& options = {});

/// The adjoints of those. The weights are (inputs, outputs / groups, window...).
Tensor conv_transpose1d(const Operand& x, const Operand& weights,
                        const Conv1dOptions& options = {});
Tensor conv_transpose2d(const Operand& x, const Operand& weights,
                        const Conv2dOptions& options = {});
Tensor conv_transpose3d(const Operand& x, const Operand& weights,
                        const Conv3dOptions& options = {});

template <class Size>
struct PoolOptions {
    /// By default, the window.
    std::optional<Size> stride = {};
    /// On both sides; at most half the window.
    Size padding = 0;
    Size dilation = 1;
    /// Keep a last window that overhangs the end.
    bool ceil_mode = false;
    /// Whether an average counts the padding, as zeros.
    bool count_include_pad = true;
    Channels channels = Channels::first;
    /// The padding at the end of each axis, where it differs from that at the start.
    std::optional<Size> padding_after = {};
};

using Pool1dOptions = PoolOptions<std::int64_t>;
using Pool2dOptions = PoolOptions<Size2d>;
using Pool3dOptions = PoolOptions<Size3d>;

/// NaN propagates.
Tensor max_pool1d(const Operand& x, std::int64_t window, const Pool1dOptions& options = {});
Tensor max_pool2d(const Operand& x, Size2d window, const Pool2dOptions& options = {});
Tensor max_pool3d(const Operand& x, Size3d window, const Pool3dOptions& options = {});
Tensor avg_pool1d(const Operand& x, std::int64_t window, const Pool1dOptions& options = {});
Tensor avg_pool2d(const Operand& x, Size2d window, const Pool2dOptions& options = {});
Tensor avg_pool3d(const Operand& x, Size3d window, const Pool3dOptions& options = {});

}  // namespace fusile
