#include <algorithm>
#include <limits>

#include <fusile/convolution.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/reductions.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "ops/table/op.hpp"
#include "ops/windows.hpp"

namespace fusile {
namespace {

using WindowAxes = std::array<WindowAxis, 2>;

template <class Size>
WindowAxes pooled_axes(const Call& call, const Tensor& images, Size window,
                       const PoolOptions<Size>& options) {
    WindowAxes axes;
    for (int i = 0; i < 2; ++i) {
        WindowAxis& axis = axes[i];
        axis = {images.dim(2 + i),
                per_axis(window, 1)[i],
                1,
                per_axis(options.stride.value_or(window), 1)[i],
                per_axis(options.padding, 0)[i],
                per_axis(options.dilation, 1)[i]};
        const PaddingAfter after = padding_after(options, i);
        require_sensible(call, axis, after);
        if (after && Dim::max(*after, axis.padding) >= span_of(axis)) {
            fail<ValueError>("{}: a padding would fill a whole window of {}", call.op(),
                             span_of(axis));
        }
        if (!after && 2 * axis.padding > span_of(axis)) {
            fail<ValueError>("{}: a padding of {} is more than half of a window of {}", call.op(),
                             axis.padding, span_of(axis));
        }
        WindowAxis stretched = axis;
        if (options.ceil_mode) stretched.input += axis.stride - 1;
        axis.output = count_windows(call, stretched, after);
        // No window starts in the padding at the end.
        if (options.ceil_mode)
            axis.output = Dim::min(axis.output, ceil_div(axis.input + axis.padding, axis.stride));
    }
    return axes;
}

// How many of each window's elements count along one axis.
Tensor counted_elements(const Call& call, const WindowAxis& axis, PaddingAfter after,
                        bool counts_padding, Device device) {
    const Dim margin = counts_padding ? axis.padding : 0;
    const Dim end = axis.input + (counts_padding && after ? *after : margin);
    const DType dtype = position_dtype(axis.output * axis.stride + span_of(axis));
    const Tensor place = call.iota(dtype, {axis.output, 1}, device) * axis.stride +
                         (call.iota(dtype, {axis.window}, device) * axis.dilation - axis.padding);
    return sum(place >= -margin && place < end, 1);
}

Scalar least_of(DType dtype) {
    if (is_float(dtype)) return Number::lowest(dtype).as_double();
    return is_signed_integer(dtype) ? Scalar(Number::lowest(dtype).as_int64()) : Scalar(false);
}

template <class Size>
Tensor max_pool(const Call& call, const Operand& x, Size window, const PoolOptions<Size>& options) {
    const ImageForm form{std::is_same_v<Size, Size2d> ? 2 : 1, options.channels};
    const Tensor images = form.to_images(call, x);
    return form.from_images(max(windows_of(call, images, pooled_axes(call, images, window, options),
                                           least_of(images.dtype())),
                                {4, 5}));
}

template <class Size>
Tensor avg_pool(const Call& call, const Operand& x, Size window, const PoolOptions<Size>& options) {
    const ImageForm form{std::is_same_v<Size, Size2d> ? 2 : 1, options.channels};
    const Tensor images = form.to_images(call, x);
    const WindowAxes axes = pooled_axes(call, images, window, options);
    const Tensor windows = windows_of(call, images, axes, false);
    const bool counts_all = options.count_include_pad ||
                            (axes[0].padding + axes[1].padding == 0 && !options.padding_after);
    if (counts_all && !options.ceil_mode) return form.from_images(mean(windows, {4, 5}));

    const auto counted = [&](int i) {
        return counted_elements(call, axes[i], padding_after(options, i), options.count_include_pad,
                                images.device());
    };
    const DType dtype = as_float(images.dtype());
    const Tensor counts = call.reshape(counted(0), {axes[0].output, 1}) * counted(1);
    return form.from_images(
        call.cast(sum(call.cast(windows, widened(dtype)), {4, 5}) / counts, dtype));
}

}  // namespace

Tensor max_pool1d(const Operand& x, std::int64_t window, const Pool1dOptions& options) {
    return max_pool({"max_pool1d", x}, x, window, options);
}

Tensor max_pool2d(const Operand& x, Size2d window, const Pool2dOptions& options) {
    return max_pool({"max_pool2d", x}, x, window, options);
}

Tensor avg_pool1d(const Operand& x, std::int64_t window, const Pool1dOptions& options) {
    return avg_pool({"avg_pool1d", x}, x, window, options);
}

Tensor avg_pool2d(const Operand& x, Size2d window, const Pool2dOptions& options) {
    return avg_pool({"avg_pool2d", x}, x, window, options);
}

FUSILE_FIELDS(Pool1dOptions, stride, padding, dilation, ceil_mode, count_include_pad, channels,
              padding_after)
FUSILE_FIELDS(Pool2dOptions, stride, padding, dilation, ceil_mode, count_include_pad, channels,
              padding_after)

FUSILE_OP(max_pool1d, "x, /, window", "The greatest element of each window.");
FUSILE_OP(max_pool2d, "x, /, window", "The greatest element of each window.");
FUSILE_OP(avg_pool1d, "x, /, window", "The mean of each window.");
FUSILE_OP(avg_pool2d, "x, /, window", "The mean of each window.");

}  // namespace fusile
