// Convolutions and pooling over three axes, as those over two. A convolution takes the slices of
// each window in depth for further channels, so it runs in the same kernels and libraries.

#include <fusile/convolution.hpp>
#include <fusile/creation.hpp>
#include <fusile/joining.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "ops/table/op.hpp"
#include "ops/windows.hpp"

namespace fusile {
namespace {

Size2d in_plane(const Size3d& size) { return {size.height, size.width}; }

std::optional<Size2d> in_plane(const std::optional<Size3d>& size) {
    return size ? std::optional(in_plane(*size)) : std::nullopt;
}

std::optional<std::int64_t> in_depth(const std::optional<Size3d>& size) {
    return size ? std::optional(size->depth) : std::nullopt;
}

Conv2dOptions in_plane(const Conv3dOptions& x) {
    return {
        in_plane(x.stride), in_plane(x.padding), in_plane(x.output_padding), in_plane(x.dilation),
        x.groups,           Channels::first,     in_plane(x.padding_after)};
}

Tensor to_volumes(const Call& call, const Operand& x, Channels channels) {
    require_ndim(call, x.tensor(call.op()), 5, 5);
    return moveaxis(x, channels == Channels::last ? -1 : 1, 1);
}

WindowAxis depth_axis(const Call& call, const Tensor& volumes, const Tensor& filters,
                      const Conv3dOptions& options) {
    WindowAxis axis{volumes.dim(2),       filters.dim(2),        1,
                    options.stride.depth, options.padding.depth, options.dilation.depth};
    require_sensible(call, axis, in_depth(options.padding_after));
    return axis;
}

// From (batch, channels, depth, ...) to images of (batch * windows, channels * window, ...).
Tensor slices_as_channels(const Call& call, const Tensor& volumes, const WindowAxis& axis) {
    const auto& [batch, channels, height, width] =
        std::tie(volumes.dim(0), volumes.dim(1), volumes.dim(3), volumes.dim(4));
    const WindowAxis whole_slices{height * width, 1, height * width};
    const Tensor windows =
        windows_of(call, call.reshape(volumes, {batch, channels, axis.input, height * width}),
                   {axis, whole_slices}, false);
    return call.reshape(permute_dims(windows, {0, 2, 1, 4, 3, 5}),
                        {batch * axis.output, channels * axis.window, height, width});
}

Tensor from_images(const Call& call, const Tensor& images, const Dim& batch, const Dim& depth,
                   Channels channels) {
    const Tensor volumes =
        call.reshape(images, {batch, depth, images.dim(1), images.dim(2), images.dim(3)});
    return moveaxis(volumes, 2, channels == Channels::last ? -1 : 1);
}

template <class Pool2d, class Pool1d>
Tensor pool_volumes(const Call& call, const Tensor& volumes, const Size3d& window,
                    const Pool3dOptions& x, Pool2d pool_planes, Pool1d pool_depth) {
    const auto& [batch, channels, depth] = std::tie(volumes.dim(0), volumes.dim(1), volumes.dim(2));
    const Tensor planes = pool_planes(
        call.reshape(volumes, {batch * channels, depth, volumes.dim(3), volumes.dim(4)}),
        in_plane(window),
        Pool2dOptions{in_plane(x.stride), in_plane(x.padding), in_plane(x.dilation), x.ceil_mode,
                      x.count_include_pad, Channels::first, in_plane(x.padding_after)});
    const Tensor pooled =
        pool_depth(call.reshape(planes, {batch * channels, depth, planes.dim(2) * planes.dim(3)}),
                   window.depth,
                   Pool1dOptions{in_depth(x.stride), x.padding.depth, x.dilation.depth, x.ceil_mode,
                                 x.count_include_pad, Channels::last, in_depth(x.padding_after)});
    return moveaxis(
        call.reshape(pooled, {batch, channels, pooled.dim(1), planes.dim(2), planes.dim(3)}), 1,
        x.channels == Channels::last ? -1 : 1);
}

void require_channels(const Call& call, const Tensor& volumes, const Dim& wanted) {
    if (volumes.dim(1) != wanted)
        fail<ShapeError>("{}: the input has {} channels, and the weights take {}", call.op(),
                         volumes.dim(1), wanted);
}

}  // namespace

Tensor conv3d(const Operand& x, const Operand& weights, const Conv3dOptions& options) {
    const Call call("conv3d", x);
    const Tensor volumes = to_volumes(call, x, options.channels);
    const Tensor filters = to_volumes(call, weights, Channels::first);
    if (options.groups > 0) require_channels(call, volumes, filters.dim(1) * options.groups);
    if (options.output_padding.depth != 0)
        throw ValueError("conv3d: only a transposed convolution has an output_padding");
    WindowAxis axis = depth_axis(call, volumes, filters, options);
    axis.output = count_windows(call, axis, in_depth(options.padding_after));
    const Tensor planes = call.reshape(
        filters, {filters.dim(0), filters.dim(1) * axis.window, filters.dim(3), filters.dim(4)});
    return from_images(call,
                       conv2d(slices_as_channels(call, volumes, axis), planes, in_plane(options)),
                       volumes.dim(0), axis.output, options.channels);
}

// In depth it is a plain convolution with the filters flipped, of slices with zeros between them.
Tensor conv_transpose3d(const Operand& x, const Operand& weights, const Conv3dOptions& options) {
    const Call call("conv_transpose3d", x);
    const Tensor volumes = to_volumes(call, x, options.channels);
    const Tensor filters = to_volumes(call, weights, Channels::first);
    require_channels(call, volumes, filters.dim(0));
    const WindowAxis given = depth_axis(call, volumes, filters, options);
    const Dim depth = transposed_extent(call, given, options.output_padding.depth,
                                        in_depth(options.padding_after));

    Dims shape = volumes.dims();
    shape[2] *= given.stride;
    const Tensor spaced = call.reshape(
        pad(expand_dims(volumes, 3), {{}, {}, {}, {0, given.stride - 1}, {}, {}}), shape);
    const Dim before = span_of(given) - 1 - given.padding;
    const Dim cropped = Dim::min(Dim::max(-before, 0), shape[2]);
    const WindowAxis axis{shape[2] - cropped,  given.window,  depth, 1,
                          Dim::max(before, 0), given.dilation};
    const Tensor planes = call.reshape(
        swapaxes(flip(filters, 2), 1, 2),
        {filters.dim(0) * axis.window, filters.dim(1), filters.dim(3), filters.dim(4)});
    const Tensor images = slices_as_channels(call, narrow(spaced, 2, cropped, axis.input), axis);
    return from_images(call, conv_transpose2d(images, planes, in_plane(options)), volumes.dim(0),
                       depth, options.channels);
}

Tensor max_pool3d(const Operand& x, Size3d window, const Pool3dOptions& options) {
    const Call call("max_pool3d", x);
    return pool_volumes(call, to_volumes(call, x, options.channels), window, options, max_pool2d,
                        max_pool1d);
}

Tensor avg_pool3d(const Operand& x, Size3d window, const Pool3dOptions& options) {
    const Call call("avg_pool3d", x);
    const Tensor volumes = to_volumes(call, x, options.channels);
    const DType dtype = as_float(volumes.dtype());
    return call.cast(pool_volumes(call, call.cast(volumes, widened(dtype)), window, options,
                                  avg_pool2d, avg_pool1d),
                     dtype);
}

FUSILE_FIELDS(Pool3dOptions, stride, padding, dilation, ceil_mode, count_include_pad, channels,
              padding_after)

FUSILE_OP(conv3d, "x, weights, /",
          "Cross-correlates with weights of (outputs, inputs / groups, depth, height, width).");
FUSILE_OP(conv_transpose3d, "x, weights, /", "The adjoint of `conv3d`.");
FUSILE_OP(max_pool3d, "x, /, window", "The greatest element of each window.");
FUSILE_OP(avg_pool3d, "x, /, window", "The mean of each window.");

}  // namespace fusile
