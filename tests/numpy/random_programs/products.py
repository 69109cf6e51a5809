"""Recipes for products, convolutions, pooling and Fourier transforms."""

import functools
import math

import numpy as np
from remote import COMPLEXES, is_inexact, part_of
from test_convolution import convolve, convolve_transposed, pooled_windows

from .balls import Ball, composite, of_product, polynomial, working
from .layout import in_own_dtype, two_axes
from .reductions import totalled
from .writer import ANY, FLOAT, NUMBER, REAL, recipe, require


def product_sizes(d):
    """Batches, rows, depth and columns."""
    work = 20 * d.max_size
    while True:
        sizes = d.pick(1, 1, 2, 3), d.extent(300), d.extent(4099), d.extent(300)
        if math.prod(sizes) <= work and (min(sizes[1:]) > 2 or d.chance(0.2)):
            return sizes


def summed_products(function, depth, *balls, **options):
    product = functools.partial(polynomial, function, roundings=of_product(depth), **options)
    return in_own_dtype(product, *balls)


@recipe("matmul tensordot einsum", ANY)
def contracted(d, op, dtype):
    batches, rows, depth, columns = product_sizes(d)
    a = d.operand(dtype, (batches, rows, depth))
    is_batched = op != "tensordot" and d.chance()
    b = d.operand(dtype, (batches, depth, columns)[not is_batched :])
    result = summed_products(np.matmul, depth, a, b)
    if op == "einsum":
        subscripts = f"bik,{'b' * is_batched}kj->jbi"
        return d.call(op, result.moved(np.moveaxis, 2, 0), subscripts, [a, b])
    return d.call(op, result, a, b, *[1] * (op == "tensordot"))


@recipe("vecdot", NUMBER)
def dotted(d, op, dtype):
    a = d.operand(dtype, ndim=1)
    b = d.operand(dtype, a.shape[d.below(a.ndim) :])
    return d.call(op, summed_products(np.vecdot, a.shape[-1], a, b), a, b)


@recipe("outer", NUMBER)
def crossed_out(d, op, dtype):
    a, b = (d.operand(dtype, [extent]) for extent in d.shape(2))
    return d.call(op, summed_products(np.outer, 1, a, b), a, b)


@recipe("cross", NUMBER)
def crossed(d, op, dtype):
    shape = (*d.shape(d.below(3), d.max_size // 3), 3)
    a, b = d.operand(dtype, shape), d.operand(dtype, shape)
    (a1, b1), (a2, b2) = ([x.moved(np.roll, -shift, -1) for x in (a, b)] for shift in (1, 2))
    result = a1 * b2 - a2 * b1
    return d.call(op, result.to(dtype) if is_inexact(dtype) else result, a, b)


@recipe("trace", NUMBER)
def traced(d, op, dtype):
    x = d.operand(dtype, ndim=2)
    arguments = d.pick(0, 0, 1), *two_axes(d, x)
    diagonal = x.moved(np.diagonal, *arguments)
    require(diagonal.size > 0)
    return d.call(op, in_own_dtype(lambda v: v.sum(-1), totalled(diagonal)), x, *arguments)


# Convolutions


def image(d, dtype, axes, channels, **demands):
    """As it is given, with its channels first, and the option that says where they are."""
    batches = d.pick(1, 2, 3)
    room = max(min(d.max_size // 2, 20_000) // (batches * channels), 1)
    shape = batches, channels, *(max(extent, 3) for extent in d.shape(axes, room))
    if d.chance(0.7):
        x = d.operand(dtype, shape, **demands)
        return x, x, "first"
    x = d.operand(dtype, (batches, *shape[2:], channels), **demands)
    return x, x.moved(np.moveaxis, -1, 1), "last"


def with_channels(result, channels):
    return result if channels == "first" else result.moved(np.moveaxis, 1, -1)


@recipe("conv1d conv2d conv_transpose1d conv_transpose2d", NUMBER)
@recipe("nn.conv1d nn.conv2d", FLOAT)
def convolved(d, op, dtype):
    axes, is_transposed = int(op[-2]), "transpose" in op
    groups, inputs, outputs = d.pick(1, 1, 1, 2, 3), d.pick(1, 2, 3, 8, 17), d.pick(1, 3, 8, 20)
    x, planes, channels = image(d, dtype, axes, groups * inputs)
    window = [d.pick(1, 2, 3, 3) for _ in range(axes)]
    options = {"stride": d.pick(1, 1, 2), "padding": d.below(2), "dilation": d.pick(1, 1, 2)}
    require(min(planes.shape[2:]) > (max(window) - 1) * options["dilation"])
    require(planes.size * outputs * math.prod(window) <= 40 * d.max_size)
    pairs = (groups * inputs, outputs) if is_transposed else (groups * outputs, inputs)
    weights = d.operand(dtype, (*pairs, *window))
    reference = convolve_transposed if is_transposed else convolve
    function = functools.partial(reference, groups=groups, **options)
    how = {}
    if d.limits.has_cudnn and dtype not in COMPLEXES:
        # Its Winograd and Fourier algorithms spread each rounding error over the image.
        how = {"majorant": lambda *v: function(*v).max(), "may_be_exact": False}
    result = summed_products(function, inputs * math.prod(window), planes, weights, **how)
    operands = [x, weights]
    if op.startswith("nn."):
        operands.append(d.operand(dtype, [groups * outputs]))
        bias = operands[-1].moved(np.reshape, [-1, *[1] * axes])
        result = plus_bias(result, bias)
    result = with_channels(result, channels)
    return d.call(op, result, *operands, groups=groups, channels=channels, **options)


def plus_bias(product, bias):
    """The product may have been rounded to a 16-bit dtype first, or not."""
    return composite(Ball.__add__, product.with_ulps(0.5), bias)


@recipe("max_pool1d max_pool2d avg_pool1d avg_pool2d", REAL)
def pooled(d, op, dtype):
    x, planes, channels = image(d, dtype, int(op[-2]), d.pick(1, 3, 8), within=(-999, 999))
    window = d.pick(2, 3)
    options = {"stride": d.pick(1, 2, window), "padding": d.below(2), "ceil_mode": d.chance()}
    if op.startswith("max"):
        result = planes.moved(lambda v: np.nanmax(pooled_windows(v, window, np.nan, **options), 0))
        return d.call(op, with_channels(result, channels), x, window, channels=channels, **options)
    includes_pad = d.chance()

    def mean(v):
        return np.nanmean(pooled_windows(v, window, 0 if includes_pad else np.nan, **options), 0)

    result = composite(lambda v: polynomial(mean, v, roundings=24, may_be_exact=False), planes)
    options |= {"channels": channels, "count_include_pad": includes_pad}
    return d.call(op, with_channels(result, channels), x, window, **options)


# Fourier transforms


@recipe("fft.fft fft.ifft fft.irfft fft.hfft fft.fftn fft.ifftn fft.irfftn", NUMBER)
@recipe("fft.rfft fft.ihfft fft.rfftn", REAL)
def transformed(d, op, dtype):
    x = d.operand(dtype, d.shape(d.pick(1, 2, 2, 3), min(d.max_size, 20_000)))
    axes = d.axes(x)[: 2 if op.endswith("n") else 1]
    options = {"norm": d.pick("backward", "ortho", "forward")}
    is_to_real = op.startswith(("fft.irfft", "fft.hfft"))
    require(x.shape[axes[-1]] > 1 or not is_to_real)
    if not op.endswith("n") and d.chance(0.3):
        options["n"] = d.extent(2 * x.shape[axes[0]])
    along = {"axes": axes} if op.endswith("n") else {"axis": axes[0]}
    function = functools.partial(getattr(np.fft, op[4:]), **along, **options)

    # Each term of a result has each element once, or twice if it stands for its conjugate too.
    gain = abs(function(np.eye(1, x.size).reshape(x.shape))).max() * (1 + is_to_real)
    wide = x.wide()
    complex_dtype = np.result_type(wide.dtype, "F")
    result = polynomial(
        function,
        Ball(complex_dtype, wide.mid if dtype in COMPLEXES else wide.mid.real, wide.radius),
        roundings=8 + 2 * math.log2(x.size),
        majorant=lambda v: gain * v.sum(axes, keepdims=True),
        may_be_exact=False,
    )
    result = Ball(
        part_of(complex_dtype) if is_to_real else complex_dtype, result.mid, result.radius
    )
    return d.call(op, result, x, *along.values(), **options)


@recipe("fft.fftfreq fft.rfftfreq", FLOAT)
def frequencies(d, op, dtype):
    count, distance = d.extent(), d.pick(1.0, 0.25)
    result = Ball(working(dtype), getattr(np.fft, op[4:])(count, distance)).with_ulps(4)
    return d.call(op, result.to(dtype), count, d=distance, dtype=dtype)
