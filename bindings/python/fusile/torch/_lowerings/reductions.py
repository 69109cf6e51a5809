"""Reductions and scans."""

import math
from collections.abc import Callable
from typing import Any

import fusile as fu
from fusile import Array

from .table import (
    Ints,
    Result,
    aten,
    cast,
    flat,
    is_complex,
    is_float,
    is_same,
    lowers,
    positions,
    prims,
    require,
    wide,
    with_axis,
)


def _axes(x: Array, axes: int | Ints | None) -> int | Ints | None:
    return None if x.ndim == 0 or axes == [] else axes


def _reduction(function: Callable[..., Array], whole: Any, by_axes: Any) -> None:
    """The operand takes the result's dtype first."""

    @lowers(by_axes)
    def lowering(out: Result, x: Array, axes: Any = None, keepdims: bool = False, *_: Any) -> Array:
        return function(cast(x, out.dtype), _axes(x, axes), keepdims=keepdims)

    if whole is not None:
        lowers(whole)(lambda out, x, *_: lowering(out, x))


_reduction(fu.sum, aten.sum.default, aten.sum.dim_IntList)
_reduction(fu.mean, aten.mean.default, aten.mean.dim)
_reduction(fu.prod, aten.prod.default, aten.prod.dim_int)
_reduction(fu.max, aten.max.default, aten.amax)
_reduction(fu.min, aten.min.default, aten.amin)
_reduction(fu.logsumexp, None, aten.logsumexp.default)


@lowers(prims.sum)
def sum_over(_: Result, x: Array, axes: Ints, _dtype: Any) -> Array:
    return fu.sum(x, axes)


@lowers(aten.any.default, aten.any.dim, aten.any.dims)
def any_of(_: Result, x: Array, axes: Any = None, keepdims: bool = False) -> Array:
    return fu.any(x, axes if x.ndim else None, keepdims=keepdims)


@lowers(aten.var.correction)
def variance(_: Result, x: Array, axes: Any, correction: Any, keepdims: bool) -> Array:
    parts = [fu.real(x), fu.imag(x)] if is_complex(x.dtype) else [wide(x)]
    squares = [fu.var(part, _axes(x, axes), keepdims=keepdims) for part in parts]
    spread = sum(squares[1:], squares[0])
    if correction == 0:
        return spread
    # With no degree of freedom left, PyTorch divides by zero.
    reduced = range(x.ndim) if _axes(x, axes) is None else axes
    count = cast(math.prod(x.shape[axis] for axis in reduced), spread.dtype)
    return spread * count / fu.maximum(count - (1 if correction is None else correction), 0)


@lowers(aten.var_mean.correction)
def variance_and_mean(out: Result, x: Array, axes: Any, correction: Any, keepdims: bool) -> Any:
    mean = fu.mean(wide(x), _axes(x, axes), keepdims=keepdims)
    return variance(out, x, axes, correction, keepdims), mean


@lowers(aten.linalg_vector_norm)
def vector_norm(out: Result, x: Array, order: float, axes: Any, keepdims: bool, _: Any) -> Array:
    sizes = cast(fu.abs(x) if is_complex(x.dtype) else x, out.dtype)
    return fu.vector_norm(sizes, _axes(x, axes), keepdims=keepdims, ord=order)


def _extreme(
    value: Callable[..., Array], position: Callable[..., Array], both: Any, op: Any
) -> None:
    @lowers(op)
    def find(_: Result, x: Array, axis: int | None, keepdims: bool) -> Array:
        return position(x, _axes(x, axis), keepdims=keepdims)

    @lowers(both)
    def find_both(out: Result, x: Array, axis: int, keepdims: bool) -> tuple[Array, Array]:
        return value(x, _axes(x, axis), keepdims=keepdims), find(out, x, axis, keepdims)


_extreme(fu.max, fu.argmax, aten.max.dim, aten.argmax)
_extreme(fu.min, fu.argmin, aten.min.dim, aten.argmin)


@lowers(aten._softmax)
def softmax(out: Result, x: Array, axis: int, _: bool) -> Array:
    return fu.softmax(cast(with_axis(x), out.dtype), axis)


@lowers(aten._log_softmax)
def log_softmax(out: Result, x: Array, axis: int, _: bool) -> Array:
    return fu.log_softmax(cast(with_axis(x), out.dtype), axis)


@lowers(aten.cumsum.default)
def cumulative_sum(out: Result, x: Array, axis: int, _: Any) -> Array:
    return fu.cumulative_sum(cast(with_axis(x), out.dtype), axis)


@lowers(aten.cumprod.default)
def cumulative_prod(out: Result, x: Array, axis: int, _: Any) -> Array:
    return fu.cumulative_prod(cast(with_axis(x), out.dtype), axis)


def _running_extreme(function: Callable[..., Array], op: Any) -> None:
    @lowers(op)
    def lowering(_: Result, x: Array, axis: int) -> tuple[Array, Array]:
        x = with_axis(x)
        values = function(x, axis)
        is_winner = (x == values) | fu.isnan(x)
        return values, fu.cumulative_max(fu.where(is_winner, positions(x, axis), 0), axis)


_running_extreme(fu.cumulative_max, aten.cummax.default)
_running_extreme(fu.cumulative_min, aten.cummin.default)


@lowers(aten.logcumsumexp.default)
def cumulative_logsumexp(_: Result, x: Array, axis: int) -> Array:
    require(is_float(x.dtype), "of integers or complex numbers")
    values = cast(with_axis(x), fu.float64)  # as PyTorch accumulates
    totals: Array = fu.associative_scan(fu.logaddexp, -math.inf, values, axis)
    return totals


@lowers(aten.histc.default)
def histogram(_: Result, x: Array, bins: int, low: Any, high: Any) -> Array:
    require(is_float(x.dtype) and not is_same(x.size, 0), "of integers, or of nothing")
    x = flat(wide(x))
    if low == high:
        is_flat = fu.min(x) == fu.max(x)
        low, high = fu.min(x) - is_flat, fu.max(x) + is_flat
    places = fu.minimum(((x - low) * bins / (high - low)).astype(fu.int64), bins - 1)
    return fu.bincount(fu.where((x >= low) & (x <= high), places, bins), length=bins + 1)[:bins]
