"""Reductions and running totals."""

from collections.abc import Callable
from typing import Any

import fusile as fu

from .._core import Array, call
from . import _ufuncs as uf
from ._array import (
    ArrayLike,
    Axes,
    DTypeLike,
    Out,
    array_on,
    asarray,
    cast,
    inexact,
    into,
    ndarray,
)
from ._selection import reduces_selections
from ._shapes import atleast_1d, ravel
from ._ufunc import axes_of, ufunc

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum",
    "cumulative_prod", "cumulative_sum", "max", "mean", "min", "prod", "ptp", "std", "sum", "var",
]  # fmt: skip

_Function = Callable[..., Any]


def _total(combine: ufunc, op: str) -> _Function:
    def total(
        a: ArrayLike,
        axis: Axes = None,
        dtype: DTypeLike = None,
        out: Out = None,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: ArrayLike = True,
    ) -> Any:
        has_no_options = dtype is None and out is None and initial is None and where is True
        if has_no_options and type(a) is ndarray and not keepdims and a.ndim > 0:
            return call(op, a, axis)  # the library widens as NumPy does
        return combine.reduce(a, axis, dtype, out, keepdims, initial, where)

    return reduces_selections(total)


def _extreme(combine: ufunc, op: str) -> _Function:
    def extreme(
        a: ArrayLike,
        axis: Axes = None,
        out: Out = None,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: ArrayLike = True,
    ) -> Any:
        has_no_options = out is None and initial is None and where is True and not keepdims
        if has_no_options and type(a) is ndarray and a.ndim > 0 and a.dtype.kind != "c":
            return call(op, a, axis)
        return into(out, combine.reduce(a, axis, None, None, keepdims, initial, where))

    return reduces_selections(extreme)


def _test(combine: ufunc) -> _Function:
    def test(
        a: ArrayLike,
        axis: Axes = None,
        out: Out = None,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
    ) -> Any:
        return combine.reduce(a, axis, bool, out, keepdims, None, where)

    return reduces_selections(test)


sum, prod = _total(uf.add, "sum"), _total(uf.multiply, "prod")
max = amax = _extreme(uf.maximum, "max")
min = amin = _extreme(uf.minimum, "min")
all, any = _test(uf.logical_and), _test(uf.logical_or)


def ptp(a: ArrayLike, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Any:
    return into(out, max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims))


def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return sum(uf.not_equal(a, 0), axis, keepdims=keepdims)


def argmax(
    a: ArrayLike, axis: int | None = None, out: Out = None, *, keepdims: bool = False
) -> Any:
    return into(out, fu.argmax(asarray(a), axis, keepdims=keepdims))


def argmin(
    a: ArrayLike, axis: int | None = None, out: Out = None, *, keepdims: bool = False
) -> Any:
    return into(out, fu.argmin(asarray(a), axis, keepdims=keepdims))


def _count(x: Array, axes: tuple[int, ...], where: ArrayLike, keepdims: bool) -> Array:
    chosen = fu.broadcast_to(array_on(where, x.device), x.shape)
    return cast(fu.count_nonzero(chosen, axes, keepdims=keepdims), x.real.dtype)


def _to_average(a: ArrayLike, dtype: DTypeLike) -> tuple[Array, Any]:
    """The values, in at least float32, and the dtype of their mean."""
    x = inexact(a) if dtype is None else asarray(a, dtype)
    return asarray(x, "float32") if x.dtype == fu.float16 else inexact(x), x.dtype


@reduces_selections
def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Any:
    x, dtype = _to_average(a, dtype)
    axes = axes_of(x, axis)
    if where is True:
        result = fu.mean(x, axes, keepdims=keepdims)
    else:
        result = sum(x, axes, keepdims=keepdims, where=where) / _count(x, axes, where, keepdims)
    return into(out, cast(result, dtype))


@reduces_selections
def var(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Any:
    x, dtype = _to_average(a, dtype)
    axes, ddof = axes_of(x, axis), ddof if correction is None else correction
    if where is True and mean is None and x.dtype.kind != "c":
        return into(out, cast(fu.var(x, axes, correction=ddof, keepdims=keepdims), dtype))
    if mean is None:
        mean = sum(x, axes, keepdims=True, where=where) / _count(x, axes, where, True)
    deviations = x - mean
    squares = (deviations * deviations.conj()).real
    freedom = fu.maximum(_count(x, axes, where, keepdims) - ddof, 0)
    result = sum(squares, axes, keepdims=keepdims, where=where) / freedom
    return into(out, result if dtype.kind == "c" else cast(result, dtype))


def root_of(variance: _Function) -> _Function:
    def deviation(
        a: ArrayLike,
        axis: Axes = None,
        dtype: DTypeLike = None,
        out: Out = None,
        ddof: float = 0,
        keepdims: bool = False,
        **options: Any,
    ) -> Any:
        return into(out, uf.sqrt(variance(a, axis, dtype, None, ddof, keepdims, **options)))

    return deviation


std = root_of(var)


def cumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Out = None) -> Any:
    return uf.add.accumulate(ravel(a) if axis is None else a, axis or 0, dtype, out)


def cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Out = None) -> Any:
    return uf.multiply.accumulate(ravel(a) if axis is None else a, axis or 0, dtype, out)


def _cumulative(op: _Function) -> _Function:
    def cumulative(
        x: ArrayLike,
        /,
        *,
        axis: int | None = None,
        dtype: DTypeLike = None,
        out: Out = None,
        include_initial: bool = False,
    ) -> Any:
        values = atleast_1d(x)
        if axis is None and values.ndim > 1:
            raise ValueError("For arrays which have more than one dimension `axis` is required.")
        return into(out, op(values, axis, dtype=dtype, include_initial=include_initial))

    return cumulative


cumulative_sum, cumulative_prod = _cumulative(fu.cumulative_sum), _cumulative(fu.cumulative_prod)
