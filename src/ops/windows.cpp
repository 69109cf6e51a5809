#include "ops/windows.hpp"

#include <algorithm>

#include <fusile/joining.hpp>
#include <fusile/views.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"

namespace fusile {

Tensor ImageForm::to_images(const Call& call, const Operand& x) const {
    require_ndim(call, x.tensor(call.op()), axes + 2, axes + 2);
    const Tensor planes = moveaxis(x, channels == Channels::last ? -1 : 1, 1);
    return axes == 1 ? expand_dims(planes, 2) : planes;
}

Tensor ImageForm::from_images(const Tensor& images) const {
    return moveaxis(axes == 1 ? squeeze(images, 2) : images, 1,
                    channels == Channels::last ? -1 : 1);
}

void require_sensible(const Call& call, const WindowAxis& axis, PaddingAfter after) {
    constexpr std::int64_t most = 1 << 29;  // so that no product of two overflows
    const auto require = [&](const char* name, const Dim& value, std::int64_t least) {
        if (value < least || value > most)
            fail<ValueError>("{}: the {} is {}; use {} to 2^29", call.op(), name, value, least);
    };
    require("window", axis.window, 1);
    require("stride", axis.stride, 1);
    require("padding", axis.padding, 0);
    require("padding_after", after.value_or(0), 0);
    require("dilation", axis.dilation, 1);
}

Dim count_windows(const Call& call, const WindowAxis& axis, PaddingAfter after) {
    const Dim padded = axis.input + axis.padding + (after ? *after : axis.padding);
    if (padded < span_of(axis)) {
        fail<ShapeError>("{}: a window spans {} elements, and its axis has {} with the padding",
                         call.op(), span_of(axis), padded);
    }
    return (padded - span_of(axis)) / axis.stride + 1;
}

Dim transposed_extent(const Call& call, const WindowAxis& axis, std::int64_t extra,
                      PaddingAfter after) {
    if (extra < 0 || extra >= Dim::max(axis.stride, axis.dilation)) {
        fail<ValueError>("{}: the output_padding is {}; use 0 to {}", call.op(), extra,
                         Dim::max(axis.stride, axis.dilation) - 1);
    }
    Dim extent = checked_size(call.op(), Dims{axis.input, axis.stride}) - axis.stride +
                 span_of(axis) + extra - axis.padding - (after ? *after : axis.padding);
    if (extent < 1)
        fail<ShapeError>("{}: a padding of {} leaves nothing of the result", call.op(),
                         axis.padding);
    return extent;
}

Tensor windows_of(const Call& call, const Tensor& images, const std::array<WindowAxis, 2>& axes,
                  Scalar beyond) {
    std::vector<Padding> widths(2);
    for (const WindowAxis& axis : axes) {
        const Dim end = (axis.output - 1) * axis.stride + span_of(axis) - axis.padding;
        widths.push_back({axis.padding, Dim::max(end - axis.input, 0)});
    }
    const Tensor padded = pad(images, widths, {.value = beyond});
    const auto& [down, across] = axes;
    const Dims strides = contiguous_strides(padded.dims());
    return call.as_strided(padded, {{padded.dim(0), padded.dim(1), down.output, across.output,
                                     down.window, across.window},
                                    {strides[0], strides[1], strides[2] * down.stride,
                                     across.stride, strides[2] * down.dilation, across.dilation}});
}

}  // namespace fusile
