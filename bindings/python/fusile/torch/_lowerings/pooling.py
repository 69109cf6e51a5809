"""Pooling. An operand may lack its batch axis."""

import math
from collections.abc import Callable
from typing import Any

import fusile as fu
from fusile import Array

from .layers import per_axis
from .table import Ints, Result, along, aten, gradient, lowers


def _batched(function: Callable[[Array], Array], x: Array, rank: int) -> Array:
    return function(x) if x.ndim == rank + 2 else function(x[None])[0]


def _for_each(values: Ints, rank: int) -> Ints:
    return list(values) * rank if len(values) == 1 else values


def _windows(x: Array, counts: Ints, geometry: list[Ints], fill: float) -> Array:
    """The windows' axes come last."""
    first = x.ndim - len(counts)
    for axis, (count, window, stride, padding, dilation) in enumerate(
        zip(counts, *geometry, strict=True), first
    ):
        span = (window - 1) * dilation + 1
        widths: list[Any] = [(0, 0)] * x.ndim
        widths[axis] = padding, padding + stride  # a last window may overhang
        x = fu.sliding_window_view(fu.pad(x, widths, value=fill), span, axis)
        x = fu.narrow(x[along(axis, x.ndim, slice(None, None, stride))], axis, 0, count)
        x = x[..., ::dilation]
    return x


def _enter_max_pool(forward: Any, backward: Any, pool: Any, rank: int) -> None:
    @lowers(forward.default)
    def max_pool(_: Result, x: Array, window: Ints, stride: Ints, *rest: Any) -> Any:
        *spacing, ceil_mode = rest
        geometry = [_for_each(each, rank) for each in (window, stride or window, *spacing)]
        options = dict(zip(("window", "stride", "padding", "dilation"), geometry, strict=True))
        y = _batched(lambda x: pool(x, ceil_mode=ceil_mode, **options), x, rank)

        # The first of equal elements wins, and the padding never does.
        plane, counts, never = x.shape[-rank:], y.shape[-rank:], 2**63 - 1
        places = fu.reshape(fu.arange(math.prod(plane)), plane)
        values = _windows(x, counts, geometry, 0)
        is_winner = (values == y[(..., *[None] * rank)]) | fu.isnan(values)
        candidates = fu.where(is_winner, _windows(places, counts, geometry, never), never)
        return y, fu.min(candidates, list(range(-rank, 0)))

    lowers(backward.default)(lambda _, slope, x, *rest: _spread(slope, x, rest[-1], rank))


def _spread(slope: Array, x: Array, places: Array, rank: int) -> Array:
    def flat(x: Array) -> Array:
        return fu.reshape(x, (*x.shape[:-rank], math.prod(x.shape[-rank:])))

    return fu.reshape(fu.scatter_add(flat(fu.zeros_like(x)), flat(places), flat(slope)), x.shape)


def _enter_avg_pool(forward: Any, backward: Any, pool: Any, rank: int) -> None:
    def average(x: Array, window: Ints, stride: Ints, padding: Ints, *rest: Any) -> Array:
        ceil_mode, count_include_pad, divisor = rest
        options = {
            "window": per_axis(window),
            "stride": per_axis(stride or window),
            "padding": per_axis(padding),
        }
        y = _batched(
            lambda x: pool(x, ceil_mode=ceil_mode, count_include_pad=count_include_pad, **options),
            x,
            rank,
        )
        if divisor is None:
            return y
        geometry = [_for_each(each, rank) for each in (window, stride or window, padding, [1])]
        totals = fu.sum(_windows(x, y.shape[-rank:], geometry, 0), list(range(-rank, 0)))
        return fu.divide(totals, divisor)

    _enter_with_gradient(forward, backward, average)


def _enter_with_gradient(forward: Any, backward: Any, function: Callable[..., Array]) -> None:
    lowers(forward.default)(lambda _, *arguments: function(*arguments))
    lowers(backward.default)(
        lambda _, slope, x, *rest: gradient(lambda x: function(x, *rest), x, slope)
    )


def _enter_adaptive(rank: int) -> None:
    forward = getattr(aten, f"_adaptive_avg_pool{rank}d")
    lowers(forward.default)(lambda _, x, shape: fu.adaptive_avg_pool(x, shape))

    @lowers(getattr(aten, f"_adaptive_avg_pool{rank}d_backward").default)
    def of_average(_: Result, slope: Array, x: Array) -> Array:
        return gradient(lambda x: fu.adaptive_avg_pool(x, slope.shape[-rank:]), x, slope)

    @lowers(getattr(aten, f"adaptive_max_pool{rank}d").default)
    def adaptive_max_pool(_: Result, x: Array, shape: Ints) -> tuple[Array, Array]:
        plane = x.shape[-rank:]
        places = fu.broadcast_to(fu.reshape(fu.arange(math.prod(plane)), plane), x.shape)
        # From the last axis to the first, so that the first of equal elements wins.
        for axis in range(-1, -rank - 1, -1):
            extent, count = x.shape[axis], shape[axis]
            numbers = fu.arange(count)[:, None]
            lasts = ((numbers + 1) * extent - 1) // count
            windows = fu.minimum(numbers * extent // count + fu.arange(extent // count + 2), lasts)
            x, places = (fu.take(each, windows, axis=axis) for each in (x, places))
            winners = fu.argmax(x, axis, keepdims=True)
            x, places = (
                fu.squeeze(fu.take_along_axis(each, winners, axis=axis), axis)
                for each in (x, places)
            )
        return x, places

    backward = getattr(aten, f"adaptive_max_pool{rank}d_backward")
    lowers(backward.default)(lambda _, slope, x, places: _spread(slope, x, places, rank))


_enter_max_pool(
    aten.max_pool2d_with_indices, aten.max_pool2d_with_indices_backward, fu.max_pool2d, 2
)
_enter_max_pool(
    aten.max_pool3d_with_indices, aten.max_pool3d_with_indices_backward, fu.max_pool3d, 3
)
_enter_avg_pool(aten.avg_pool2d, aten.avg_pool2d_backward, fu.avg_pool2d, 2)
_enter_avg_pool(aten.avg_pool3d, aten.avg_pool3d_backward, fu.avg_pool3d, 3)
_enter_adaptive(2)
_enter_adaptive(3)
