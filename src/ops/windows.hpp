// What convolutions and pooling share. Inside, images are always (batch, channels, height, width).
#pragma once

#include <array>

#include <fusile/convolution.hpp>

#include "api/call.hpp"

namespace fusile {

/// A public op's way of giving images: with one axis or two, and their channels first or last.
struct ImageForm {
    int axes;
    Channels channels;

    Tensor to_images(const Call& call, const Operand& x) const;
    Tensor from_images(const Tensor& images) const;
};

using WindowAxis = graph::ConvShape::Axis;
using AxisSizes = std::array<std::int64_t, 2>;

/// With one axis, the height gets `neutral`.
inline AxisSizes per_axis(std::int64_t size, std::int64_t neutral) { return {neutral, size}; }
inline AxisSizes per_axis(Size2d size, std::int64_t /*neutral*/) {
    return {size.height, size.width};
}

/// From a window's first element to its last.
inline Dim span_of(const WindowAxis& axis) { return (axis.window - 1) * axis.dilation + 1; }

/// The padding at the end of an axis, if it is not that at the start.
using PaddingAfter = std::optional<std::int64_t>;

template <class Options>
PaddingAfter padding_after(const Options& options, int axis) {
    if (!options.padding_after) return std::nullopt;
    return per_axis(*options.padding_after, 0)[axis];
}

/// Throws ValueError for a window, a stride, a padding or a dilation that cannot be.
void require_sensible(const Call& call, const WindowAxis& axis, PaddingAfter after);
/// How many whole windows fit. Throws ShapeError if none does.
Dim count_windows(const Call& call, const WindowAxis& axis, PaddingAfter after);
/// The length of a transposed convolution's result, with an output padding of `extra`.
Dim transposed_extent(const Call& call, const WindowAxis& axis, std::int64_t extra,
                      PaddingAfter after);

/// (batch, channels, height, width, window's height, window's width), with `beyond` past the edges.
Tensor windows_of(const Call& call, const Tensor& images, const std::array<WindowAxis, 2>& axes,
                  Scalar beyond);

/// The two have one dtype.
Tensor convolve(const Call& call, const Tensor& images, const Tensor& weights,
                const graph::ConvShape& conv);

/// Of a convolution that is not transposed, from the cotangent of its output.
Tensor cotangent_of_weights(const Call& call, const graph::ConvShape& conv, const Tensor& images,
                            const Tensor& cotangent);

/// Whether a plain convolution or a matrix product does it better.
bool has_simpler_form(const graph::ConvShape& conv);
Tensor convolve_in_simpler_form(const Call& call, const Tensor& images, const Tensor& weights,
                                const graph::ConvShape& conv);

}  // namespace fusile
