"""Differences, integrals, interpolation, convolution and windows."""

import math
from collections.abc import Callable
from typing import Any

import fusile as fu

from .. import _core
from .._core import Array
from ._array import (
    ArrayLike,
    Axes,
    array_on,
    arrays,
    asarray,
    cast,
    inexact,
    is_number,
    promoted,
)
from ._creation import arange, ones
from ._products import factors
from ._shapes import atleast_1d, ravel
from ._ufunc import axes_of

__all__ = [
    "bartlett", "blackman", "convolve", "correlate", "diff", "ediff1d", "gradient", "hamming",
    "hanning", "interp", "kaiser", "trapezoid", "unwrap",
]  # fmt: skip


def diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Array:
    x = asarray(a)
    if n < 0 or x.ndim == 0:
        raise ValueError("diff: the order must not be negative, and the array must have an axis")
    if n > 0 and (prepend is not None or append is not None):
        end = list(x.shape)
        end[axis] = 1
        pieces = factors(*(each for each in (prepend, x, append) if each is not None))
        x = fu.concat([p if p.ndim else fu.broadcast_to(p, end) for p in pieces], axis=axis)
    rows = fu.moveaxis(x, axis, 0)
    for _ in range(n):
        rows = rows[1:] != rows[:-1] if x.dtype.kind == "b" else rows[1:] - rows[:-1]
    return _core.copy(fu.moveaxis(rows, 0, axis)) if n else x


def ediff1d(ary: ArrayLike, to_end: ArrayLike = None, to_begin: ArrayLike = None) -> Array:
    x = ravel(ary)
    pieces = [each for each in (to_begin, x[1:] - x[:-1], to_end) if each is not None]
    return fu.concat([ravel(asarray(each, x.dtype, device=x.device)) for each in pieces])


def _slopes(f: Array, spacing: ArrayLike, edge_order: int) -> Array:
    """Along the first axis, by the parabola through each three points."""
    if len(f) < edge_order + 1:
        raise ValueError("gradient: at least (edge_order + 1) elements are required on each axis")
    given = spacing if is_number(spacing) else inexact(array_on(spacing, f.device))
    is_even = getattr(given, "ndim", 0) == 0
    if not is_even and given.shape != f.shape[:1]:
        raise ValueError("when 1d, distances must match the length of the corresponding dimension")
    steps = given if is_even else fu.diff(given).reshape(-1, *[1] * (f.ndim - 1))
    chords = (f[1:] - f[:-1]) / steps
    before, after = (steps, steps) if is_even else (steps[:-1], steps[1:])
    # Half the second derivative at each inner point.
    bends = (chords[1:] - chords[:-1]) / (before + after)
    inner = (f[2:] - f[:-2]) / (2 * steps) if is_even else chords[:-1] + bends * before
    first, last = chords[:1], chords[-1:]
    if edge_order == 2:
        first = first - bends[:1] * (steps if is_even else steps[:1])
        last = last + bends[-1:] * (steps if is_even else steps[-1:])
    return cast(fu.concat([first, inner, last]), f.dtype)


def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
    x = inexact(f)
    axes = axes_of(x, axis)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and asarray(spacings[0]).ndim == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        raise TypeError("gradient: give one spacing or one for each axis, and an order of 1 or 2")
    results = [
        _core.copy(fu.moveaxis(_slopes(fu.moveaxis(x, along, 0), spacing, edge_order), 0, along))
        for along, spacing in zip(axes, spacings, strict=True)
    ]
    return results[0] if len(axes) == 1 else tuple(results)


def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Array:
    heights = fu.moveaxis(asarray(y), axis, -1)
    if x is not None:
        points = array_on(x, heights.device)
        dx = diff(points if points.ndim == 1 else fu.moveaxis(points, axis, -1))
    return fu.sum((heights[..., 1:] + heights[..., :-1]) * dx / 2.0, -1)


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike = None,
    right: ArrayLike = None,
    period: float | None = None,
) -> Array:
    at, points, values = arrays(x, xp, fp)
    at, points = asarray(at, float), asarray(points, float)
    if period is not None:
        at, points, left, right = at % abs(period), points % abs(period), None, None
        order = fu.argsort(points)
        points, values = points[order], values[order]
        points = fu.concat([points[-1:] - abs(period), points, points[:1] + abs(period)])
        values = fu.pad(values, 1, "wrap")
    if values.dtype.kind == "c":
        parts = (fu.interp(at, points, asarray(part, float)) for part in (values.real, values.imag))
        result = fu.complex(*parts)
    else:
        result = fu.interp(at, points, asarray(values, float))
    for value, is_outside in (left, at < points[0]), (right, at > points[-1]):
        if value is not None:
            result = fu.where(is_outside, *promoted(value, result))
    return result


def unwrap(
    p: ArrayLike, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi
) -> Array:
    x = fu.moveaxis(promoted(p, period)[0], axis, -1)
    steps, is_whole = diff(x), x.dtype.kind in "iu"
    half = period // 2 if is_whole else period / 2
    wrapped = (steps + half) % period - half
    if not is_whole or period % 2 == 0:
        wrapped = fu.where((wrapped == -half) & (steps > 0), half, wrapped)
    is_small = abs(steps) < (period / 2 if discont is None else discont)
    shifts = fu.cumulative_sum(fu.where(is_small, 0, wrapped - steps), -1, include_initial=True)
    return fu.moveaxis(cast(x + shifts[..., : x.shape[-1]], x.dtype), -1, axis)


def _sliding_sums(longer: Array, taps: Array, mode: str) -> Array:
    count = taps.size
    widths = {"valid": (0, 0), "same": (count // 2, (count - 1) // 2), "full": (count - 1,) * 2}
    if mode not in widths:
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})")
    windows = fu.sliding_window_view(fu.pad(longer, [widths[mode]]), count)
    return cast(fu.sum(windows * taps, -1), taps.dtype)


def _signals(a: ArrayLike, v: ArrayLike) -> list[Array]:
    signals = [atleast_1d(x) for x in factors(a, v)]
    if any(x.ndim != 1 or x.size == 0 for x in signals):
        raise ValueError("the signals must have one axis, and cannot be empty")
    return signals


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    shorter, longer = sorted(_signals(v, a), key=len)
    return _sliding_sums(longer, shorter[::-1], mode)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    x, y = _signals(a, v)
    if x.size >= y.size:
        return _sliding_sums(x, y.conj(), mode)
    return _core.copy(_sliding_sums(y.conj(), x, mode)[::-1])


def _window(count: int, shape: Callable[[Array], Array]) -> Array:
    """`shape` is a function from -1 to 1."""
    return shape(arange(1 - count, count, 2.0) / (count - 1)) if count > 1 else ones(max(count, 0))


def bartlett(M: int) -> Array:
    return _window(M, lambda t: 1 - abs(t))


def blackman(M: int) -> Array:
    return _window(M, lambda t: 0.42 + 0.5 * fu.cos(math.pi * t) + 0.08 * fu.cos(math.tau * t))


def hamming(M: int) -> Array:
    return _window(M, lambda t: 0.54 + 0.46 * fu.cos(math.pi * t))


def hanning(M: int) -> Array:
    return _window(M, lambda t: 0.5 + 0.5 * fu.cos(math.pi * t))


def kaiser(M: int, beta: float) -> Array:
    return _window(M, lambda t: fu.i0(beta * fu.sqrt(1 - t * t)) / fu.i0(asarray(beta, float)))
