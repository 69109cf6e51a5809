// Resampling, with PyTorch's conventions. Inputs are (batch, channels, ...) with any number of
// further axes, unless their channels are last.
#pragma once

#include <cstdint>

#include <fusile/convolution.hpp>

namespace fusile {

enum class Interpolation : std::uint8_t {
    nearest,        ///< in `resize`, the element under each result's first corner
    nearest_exact,  ///< the one under its centre
    linear,
    cubic,
};

struct ResizeOptions {
    Interpolation mode = Interpolation::linear;
    /// Align the centres of the first and the last elements, in place of their outer edges.
    bool align_corners = false;
    /// When shrinking, widen the filter so that every element counts, as Pillow does.
    bool antialias = false;
    Channels channels = Channels::first;
};

/// Resizes the last axes, or those before the channels, to `sizes`. It needs no batch axis.
/// Integers are rounded, and keep their dtype.
Tensor resize(const Operand& x, const Dims& sizes, ResizeOptions options = {});

/// What lies outside an image.
enum class GridPadding : std::uint8_t { zeros, border, reflection };

struct GridSampleOptions {
    Interpolation mode = Interpolation::linear;
    GridPadding padding = GridPadding::zeros;
    /// Whether -1 and 1 are the centres of the outermost elements, or else their outer edges.
    bool align_corners = false;
    Channels channels = Channels::first;
};

/// The values of `x` at the points of `grid`, which is (batch, ..., coordinates). The first
/// coordinate goes along the last axis, as in (x, y). Integers give the default float.
Tensor grid_sample(const Operand& x, const Operand& grid, GridSampleOptions options = {});

struct AdaptivePoolOptions {
    Channels channels = Channels::first;
};

/// Pools the axes that `resize` takes, in windows that bring them to `sizes`.
Tensor adaptive_avg_pool(const Operand& x, const Dims& sizes, AdaptivePoolOptions options = {});
Tensor adaptive_max_pool(const Operand& x, const Dims& sizes, AdaptivePoolOptions options = {});

}  // namespace fusile
