"""Convolution and pooling. A size is one number for all axes, or one for each."""

from typing import TypedDict, Unpack

from ._array import Array
from ._core import call
from ._types import Channels, Ints

__all__ = [
    "avg_pool1d", "avg_pool2d", "conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d",
    "max_pool1d", "max_pool2d",
]  # fmt: skip


class ConvOptions(TypedDict, total=False):
    stride: Ints
    padding: Ints
    output_padding: Ints
    dilation: Ints
    groups: int
    channels: Channels


class PoolOptions(TypedDict, total=False):
    stride: Ints | None
    padding: Ints
    dilation: Ints
    ceil_mode: bool
    count_include_pad: bool
    channels: Channels


def conv1d(x: Array, weights: Array, /, **options: Unpack[ConvOptions]) -> Array:
    return call("conv1d", x, weights, **options)


def conv2d(x: Array, weights: Array, /, **options: Unpack[ConvOptions]) -> Array:
    return call("conv2d", x, weights, **options)


def conv_transpose1d(x: Array, weights: Array, /, **options: Unpack[ConvOptions]) -> Array:
    return call("conv_transpose1d", x, weights, **options)


def conv_transpose2d(x: Array, weights: Array, /, **options: Unpack[ConvOptions]) -> Array:
    return call("conv_transpose2d", x, weights, **options)


def max_pool1d(x: Array, /, window: Ints, **options: Unpack[PoolOptions]) -> Array:
    return call("max_pool1d", x, window, **options)


def max_pool2d(x: Array, /, window: Ints, **options: Unpack[PoolOptions]) -> Array:
    return call("max_pool2d", x, window, **options)


def avg_pool1d(x: Array, /, window: Ints, **options: Unpack[PoolOptions]) -> Array:
    return call("avg_pool1d", x, window, **options)


def avg_pool2d(x: Array, /, window: Ints, **options: Unpack[PoolOptions]) -> Array:
    return call("avg_pool2d", x, window, **options)
