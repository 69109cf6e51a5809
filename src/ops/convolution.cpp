#include <fusile/convolution.hpp>

#include <algorithm>

#include <fusile/creation.hpp>
#include <fusile/joining.hpp>
#include <fusile/linalg.hpp>
#include <fusile/views.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "ops/table/op.hpp"
#include "ops/windows.hpp"

namespace fusile {
namespace {

Dims output_shape(const graph::ConvShape& conv) {
    return {conv.images, conv.groups * conv.outputs_per_group, conv.axes[0].output,
            conv.axes[1].output};
}

bool only_mixes_channels(const graph::ConvShape& conv) {
    return known_equal(conv.groups, 1) && !conv.is_transposed &&
           std::ranges::all_of(conv.axes, [](const WindowAxis& axis) {
               return known_equal(axis.window, 1) && known_equal(axis.stride, 1) &&
                      known_equal(axis.padding, 0) && known_equal(axis.input, axis.output);
           });
}

// Libraries multiply matrices faster than they convolve with windows of one pixel.
Tensor mix_channels(const Call& call, const Tensor& images, const Tensor& weights) {
    return matmul(
        call.reshape(weights, {weights.dim(0), weights.dim(1)}),
        call.reshape(images, {images.dim(0), images.dim(1), images.dim(2) * images.dim(3)}));
}

template <class Size>
graph::ConvShape describe(const Call& call, const Tensor& images, const Tensor& weights,
                          const ConvOptions<Size>& options, bool is_transposed) {
    const std::int64_t groups = options.groups;
    if (groups < 1 || weights.dim(0) % groups != 0) {
        fail<ValueError>("{}: the {} filters do not fall into {} groups", call.op(), weights.dim(0),
                         groups);
    }
    graph::ConvShape conv{images.dim(0),           groups, weights.dim(1),
                          weights.dim(0) / groups, {},     is_transposed};
    if (is_transposed) std::swap(conv.inputs_per_group, conv.outputs_per_group);
    if (images.dim(1) % groups != 0 || images.dim(1) / groups != conv.inputs_per_group) {
        fail<ShapeError>(
            "{}: the input has {} channels, and the weights take {} for each of {} groups",
            call.op(), images.dim(1), conv.inputs_per_group, groups);
    }
    for (int i = 0; i < 2; ++i) {
        WindowAxis& axis = conv.axes[i];
        axis = {images.dim(2 + i),
                weights.dim(2 + i),
                1,
                per_axis(options.stride, 1)[i],
                per_axis(options.padding, 0)[i],
                per_axis(options.dilation, 1)[i]};
        const PaddingAfter after = padding_after(options, i);
        require_sensible(call, axis, after);
        const std::int64_t extra = per_axis(options.output_padding, 0)[i];
        if (!is_transposed && extra != 0)
            fail<ValueError>("{}: only a transposed convolution has an output_padding", call.op());
        axis.output = is_transposed ? transposed_extent(call, axis, extra, after)
                                    : count_windows(call, axis, after);
    }
    return conv;
}

// The primitive pads both ends alike, as libraries do. What one end has more is added to the
// images, or cut from a transposed convolution's result.
template <class Size>
Tensor convolve_unevenly(const Call& call, const Tensor& images, const Tensor& weights,
                         graph::ConvShape conv, const ConvOptions<Size>& options) {
    std::vector<Padding> widths(4);
    std::vector<Slice> kept(4);
    for (int i = 0; i < 2; ++i) {
        WindowAxis& axis = conv.axes[i];
        const Dim after = *padding_after(options, i);
        const Dim shared = Dim::min(axis.padding, after);
        const Padding& excess = widths[2 + i] = {axis.padding - shared, after - shared};
        kept[2 + i] = {excess.before, excess.before + axis.output};
        (conv.is_transposed ? axis.output : axis.input) += excess.before + excess.after;
        axis.padding = shared;
    }
    return conv.is_transposed ? slice(convolve(call, images, weights, conv), kept)
                              : convolve(call, pad(images, widths), weights, conv);
}

template <class Size>
Tensor convolve(const Call& call, const Operand& x, const Operand& filters,
                const ConvOptions<Size>& options, bool is_transposed) {
    const ImageForm form{std::is_same_v<Size, Size2d> ? 2 : 1, options.channels};
    const DType dtype = common_dtype(call, {&x, &filters});
    const Tensor images = call.cast(form.to_images(call, x), dtype);
    const Tensor weights =
        call.cast(ImageForm{form.axes, Channels::first}.to_images(call, filters), dtype);
    call.require_same_device(images, weights);
    const graph::ConvShape conv = describe(call, images, weights, options, is_transposed);
    return form.from_images(options.padding_after
                                ? convolve_unevenly(call, images, weights, conv, options)
                                : convolve(call, images, weights, conv));
}

// With no stride, the adjoint is a plain convolution with the filters flipped.
std::optional<graph::ConvShape> as_untransposed(graph::ConvShape conv) {
    for (WindowAxis& axis : conv.axes) {
        axis.padding = span_of(axis) - 1 - axis.padding;
        if (!known_equal(axis.stride, 1) || !known_at_most(0, axis.padding) ||
            !known_equal(axis.output, axis.input + 2 * axis.padding - span_of(axis) + 1))
            return std::nullopt;
    }
    conv.is_transposed = false;
    return conv;
}

Tensor flipped_filters(const Tensor& weights, const graph::ConvShape& conv) {
    const Tensor grouped = reshape(
        flip(weights, {2, 3}), {conv.groups, conv.inputs_per_group, conv.outputs_per_group, -1});
    return reshape(swapaxes(grouped, 1, 2),
                   {-1, conv.inputs_per_group, weights.dim(2), weights.dim(3)});
}

}  // namespace

Tensor convolve(const Call& call, const Tensor& images, const Tensor& weights,
                const graph::ConvShape& conv) {
    if (is_empty(images) || is_empty(weights))
        return zeros(output_shape(conv), images.dtype(), images.device());
    return call.add(graph::Conv{conv}, std::array{images, weights},
                    {{images.dtype(), output_shape(conv)}});
}

bool has_simpler_form(const graph::ConvShape& conv) {
    if (conv.is_transposed) return as_untransposed(conv).has_value();
    return only_mixes_channels(conv);
}

Tensor convolve_in_simpler_form(const Call& call, const Tensor& images, const Tensor& weights,
                                const graph::ConvShape& conv) {
    if (conv.is_transposed)
        return convolve(call, images, flipped_filters(weights, conv), *as_untransposed(conv));
    return call.reshape(mix_channels(call, images, weights), output_shape(conv));
}

Tensor conv1d(const Operand& x, const Operand& weights, const Conv1dOptions& options) {
    return convolve({"conv1d", x}, x, weights, options, false);
}

Tensor conv2d(const Operand& x, const Operand& weights, const Conv2dOptions& options) {
    return convolve({"conv2d", x}, x, weights, options, false);
}

Tensor conv_transpose1d(const Operand& x, const Operand& weights, const Conv1dOptions& options) {
    return convolve({"conv_transpose1d", x}, x, weights, options, true);
}

Tensor conv_transpose2d(const Operand& x, const Operand& weights, const Conv2dOptions& options) {
    return convolve({"conv_transpose2d", x}, x, weights, options, true);
}

FUSILE_OP(conv1d, "x, weights, /",
          "Cross-correlates with weights of (outputs, inputs / groups, length).");
FUSILE_OP(conv2d, "x, weights, /",
          "Cross-correlates with weights of (outputs, inputs / groups, height, width).");
FUSILE_OP(conv_transpose1d, "x, weights, /", "The adjoint of `conv1d`.");
FUSILE_OP(conv_transpose2d, "x, weights, /", "The adjoint of `conv2d`.");

}  // namespace fusile
