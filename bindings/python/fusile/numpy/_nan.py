"""The reductions that pass over NaN."""

import math
from collections.abc import Callable
from typing import Any

import fusile as fu

from .. import _core
from .._core import Array
from . import _reductions
from ._array import ArrayLike, Axes, Out, asarray, cast, inexact, into, is_number
from ._shapes import result_type
from ._statistics import as_fraction, check_levels
from ._ufunc import axes_first, axes_of

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmedian",
    "nanmin", "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar",
]  # fmt: skip

_Function = Callable[..., Any]


def _filled(a: ArrayLike, value: float) -> Array:
    x = asarray(a)
    return x if x.dtype.kind in "biu" else fu.where(fu.isnan(x), value, x)


def _with_nan_as(value: float, function: _Function) -> _Function:
    def reduction(a: ArrayLike, *arguments: Any, **options: Any) -> Any:
        return function(_filled(a, value), *arguments, **options)

    return reduction


def _without_nan(function: _Function) -> _Function:
    def reduction(a: ArrayLike, *arguments: Any, where: ArrayLike = True, **options: Any) -> Any:
        x = asarray(a)
        return function(x, *arguments, where=~fu.isnan(x) & where, **options)

    return reduction


def _extreme(worst: float, function: _Function) -> _Function:
    def extreme(
        a: ArrayLike,
        axis: Axes = None,
        out: Out = None,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: ArrayLike = True,
    ) -> Any:
        x = asarray(a)
        result = function(_filled(x, worst), axis, None, keepdims, initial, where)
        if initial is None and x.dtype.kind not in "biu":
            are_all_nan = _reductions.all(fu.isnan(x), axis, None, keepdims, where=where)
            result = fu.where(are_all_nan, math.nan, result)
        return into(out, result)

    return extreme


def _position(worst: float, function: _Function) -> _Function:
    def position(
        a: ArrayLike, axis: int | None = None, out: Out = None, *, keepdims: bool = False
    ) -> Any:
        x = asarray(a)
        if not _core.is_traced(x) and x.size > 0 and fu.any(fu.all(fu.isnan(x), axis)):
            raise ValueError("All-NaN slice encountered")
        return function(_filled(x, worst), axis, out, keepdims=keepdims)

    return position


nansum, nanprod = _with_nan_as(0, _reductions.sum), _with_nan_as(1, _reductions.prod)
nancumsum, nancumprod = _with_nan_as(0, _reductions.cumsum), _with_nan_as(1, _reductions.cumprod)
nanmean, nanvar = _without_nan(_reductions.mean), _without_nan(_reductions.var)
nanstd = _reductions.root_of(nanvar)
nanmax, nanmin = _extreme(-math.inf, _reductions.max), _extreme(math.inf, _reductions.min)
nanargmax = _position(-math.inf, _reductions.argmax)
nanargmin = _position(math.inf, _reductions.argmin)

_ROUNDINGS = {"lower": fu.floor, "higher": fu.ceil, "nearest": fu.rint}


def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: None = None,
) -> Any:
    x = asarray(a) if method in _ROUNDINGS else inexact(a)
    levels, axes = check_levels(q, x, method, weights), axes_of(x, axis)
    rows = fu.sort(axes_first(x, axes), axis=0)  # NaN goes last
    last = fu.maximum(fu.count_nonzero(~fu.isnan(rows), 0) - 1, 0)
    places = asarray(levels, float).reshape(-1, *[1] * last.ndim) * last

    def at(whole: Array) -> Array:
        return fu.take_along_axis(rows, asarray(whole, int), axis=0)

    if method in _ROUNDINGS:
        result = at(_ROUNDINGS[method](places))
    else:
        below, above = at(fu.floor(places)), at(fu.ceil(places))
        share = 0.5 if method == "midpoint" else places - fu.floor(places)
        result = fu.where(below == above, below, below + (above - below) * share)
        result = cast(result, result_type(x, q if is_number(q) else levels))
    result = fu.expand_dims(result, [each + 1 for each in axes]) if keepdims else result
    return into(out, _core.copy(result.reshape(levels.shape + result.shape[1:])))


def nanpercentile(a: ArrayLike, q: ArrayLike, *arguments: Any, **options: Any) -> Any:
    return nanquantile(a, as_fraction(q), *arguments, **options)


def nanmedian(
    a: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    return nanquantile(a, 0.5, axis, out, method="midpoint", keepdims=keepdims)
