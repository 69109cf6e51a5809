"""Convolutions, norms and resampling."""

from typing import Any

import fusile as fu
from fusile import Array

from .table import Ints, Result, aten, cast, gradient, lowers, require, wide

_CONVOLUTIONS: dict[bool, list[Any]] = {
    False: [fu.conv1d, fu.conv2d, fu.conv3d],
    True: [fu.conv_transpose1d, fu.conv_transpose2d, fu.conv_transpose3d],
}


def per_axis(values: Ints) -> Any:
    """One number stands for all axes."""
    return values[0] if len(values) == 1 else tuple(values)


def _by_channel(x: Array, ndim: int) -> Array:
    return fu.reshape(wide(x), (x.size,) + (1,) * (ndim - 2))


def _convolve(x: Array, weight: Array, *options: Any) -> Array:
    stride, padding, dilation, is_transposed, output_padding, groups = options
    result: Array = _CONVOLUTIONS[is_transposed][weight.ndim - 3](
        x,
        weight,
        stride=per_axis(stride),
        padding=per_axis(padding),
        dilation=per_axis(dilation),
        output_padding=per_axis(output_padding) if is_transposed else 0,
        groups=groups,
    )
    return result


@lowers(aten.convolution)
def convolution(_: Result, x: Array, weight: Array, bias: Array | None, *options: Any) -> Array:
    y = _convolve(x, weight, *options)
    return y if bias is None else y + _by_channel(bias, y.ndim)


@lowers(aten.convolution_backward)
def convolution_gradients(
    _: Result, slope: Array, x: Array, weight: Array, _bias_shape: Any, *rest: Any
) -> tuple[Array | None, ...]:
    *options, (of_x, of_weight, of_bias) = rest
    return (
        gradient(lambda x: _convolve(x, weight, *options), x, slope) if of_x else None,
        gradient(lambda w: _convolve(x, w, *options), weight, slope) if of_weight else None,
        fu.sum(slope, [0, *range(2, slope.ndim)]) if of_bias else None,
    )


def _statistics(x: Array, axes: Ints, epsilon: float, keepdims: bool) -> tuple[Array, Array]:
    """What a backward pass needs. Without one, they are never computed."""
    variance = fu.var(wide(x), axes, keepdims=keepdims)
    return fu.mean(wide(x), axes, keepdims=keepdims), fu.rsqrt(variance + epsilon)


@lowers(aten.native_layer_norm)
def layer_norm(
    _: Result, x: Array, shape: Ints, weight: Array | None, bias: Array | None, epsilon: float
) -> tuple[Array, ...]:
    if weight is None and len(shape) > 1:
        weight = fu.ones(shape, dtype=x.dtype)
    y = fu.nn.layer_norm(x, weight, bias, epsilon=epsilon)
    return y, *_statistics(x, list(range(-len(shape), 0)), epsilon, True)


@lowers(aten.native_group_norm)
def group_norm(_: Result, x: Array, weight: Any, bias: Any, *sizes: Any) -> tuple[Array, ...]:
    batch, channels, points, groups, epsilon = sizes
    rows = fu.reshape(x, (batch, groups, channels // groups * points))
    y = fu.nn.group_norm(x, groups, weight, bias, epsilon=epsilon)
    return y, *_statistics(rows, [2], epsilon, False)


def _sample(x: Array, grid: Array, mode: int, padding: int, align_corners: bool) -> Array:
    return fu.grid_sample(
        x,
        grid,
        mode=("linear", "nearest", "cubic")[mode],
        padding=("zeros", "border", "reflection")[padding],
        align_corners=align_corners,
    )


@lowers(aten.grid_sampler_2d, aten.grid_sampler_3d)
def grid_sample(_: Result, x: Array, grid: Array, *options: Any) -> Array:
    return _sample(x, grid, *options)


@lowers(aten.grid_sampler_2d_backward, aten.grid_sampler_3d_backward)
def grid_sample_gradients(_: Result, slope: Array, x: Array, grid: Array, *rest: Any) -> Any:
    options = rest[:3]
    return (
        gradient(lambda x: _sample(x, grid, *options), x, slope),
        gradient(lambda grid: _sample(x, grid, *options), grid, slope),
    )


def _enter_antialiased(forward: Any, backward: Any, mode: Any) -> None:
    def resize(x: Array, shape: Ints, align_corners: bool, *scales: float | None) -> Array:
        require(not any(scales) and not align_corners, "with scales or aligned corners")
        return fu.resize(x, shape, mode=mode, antialias=True)

    lowers(forward.default)(lambda _, *arguments: resize(*arguments))

    @lowers(backward.default)
    def of_slope(out: Result, slope: Array, shape: Ints, _: Ints, *options: Any) -> Array:
        zeros = cast(fu.zeros(out.shape), slope.dtype)
        return gradient(lambda x: resize(x, shape, *options), zeros, slope)


_enter_antialiased(aten._upsample_bilinear2d_aa, aten._upsample_bilinear2d_aa_backward, "linear")
_enter_antialiased(aten._upsample_bicubic2d_aa, aten._upsample_bicubic2d_aa_backward, "cubic")
