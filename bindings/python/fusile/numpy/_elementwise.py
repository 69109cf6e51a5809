"""The functions of each element that are no ufuncs."""

import builtins
import math
from collections.abc import Sequence
from typing import Any

import numpy

import fusile as fu

from .. import _core
from .._core import Array
from . import _ufuncs as uf
from ._array import (
    ArrayLike,
    Out,
    array_on,
    arrays,
    asarray,
    cast,
    device_among,
    inexact,
    into,
    is_number,
    promoted,
)
from ._indexing import nonzero
from ._selection import has_selection, map_selections

__all__ = [
    "allclose", "angle", "around", "array_equal", "array_equiv", "clip", "fix", "i0", "imag",
    "isclose", "iscomplex", "isneginf", "isposinf", "isreal", "nan_to_num", "real",
    "real_if_close", "round", "select", "sinc", "where",
]  # fmt: skip


def where(condition: ArrayLike, /, *choices: ArrayLike) -> Any:
    if not choices:
        return nonzero(condition)
    if len(choices) != 2:
        raise ValueError("where: either both or neither of x and y should be given")
    if has_selection(condition, *choices):
        return map_selections(where, condition, *choices)
    device = device_among([condition, *choices])
    x, y = promoted(*choices, device=device)
    return _core.call("where", cast(array_on(condition, device), fu.bool), x, y)


def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Array:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("select: there must be as many choices as conditions, and at least one")
    *choices, result = promoted(*choicelist, default, device=device_among(condlist))
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(condition, choice, result)
    return result


def clip(
    a: ArrayLike,
    a_min: ArrayLike = None,
    a_max: ArrayLike = None,
    out: Out = None,
    *,
    min: ArrayLike = None,
    max: ArrayLike = None,
) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if has_selection(a, low, high):
        return map_selections(clip, a, low, high)
    x = array_on(a, device_among([low, high]))
    if x.dtype.kind in "iu":
        limits = numpy.iinfo(x.dtype.type)
        low = None if type(low) is int and low < limits.min else low
        high = None if type(high) is int and high > limits.max else high
    x = _core.copy(x) if low is None else uf.maximum(x, low)
    return into(out, x if high is None else uf.minimum(x, high), casting="same_kind")


def round(a: ArrayLike, decimals: int = 0, out: Out = None) -> Any:
    if has_selection(a):
        return map_selections(lambda x: round(x, decimals), a)
    if out is None and isinstance(a, int | float | numpy.generic):
        return numpy.round(a, decimals)
    x, scale = asarray(a), 10.0 ** abs(decimals)
    if x.dtype.kind == "c":
        result = fu.complex(round(x.real, decimals), round(x.imag, decimals))
    elif x.dtype.kind in "iu":
        result = _core.copy(x) if decimals >= 0 else cast(uf.rint(x / scale) * scale, x.dtype)
    elif decimals == 0:
        result = uf.rint(x)
    else:
        result = uf.rint(x * scale) / scale if decimals > 0 else uf.rint(x / scale) * scale
    return into(out, result)


around = round


def fix(x: ArrayLike, out: Out = None) -> Any:
    return uf.trunc(x, out=out)


def real(val: ArrayLike) -> Any:
    return val.real if hasattr(val, "real") else asarray(val).real


def imag(val: ArrayLike) -> Any:
    return val.imag if hasattr(val, "imag") else asarray(val).imag


def angle(z: ArrayLike, deg: bool = False) -> Any:
    radians = uf.arctan2(imag(z), real(z))
    return radians * (180 / math.pi) if deg else radians


def iscomplex(x: ArrayLike) -> Array:
    return asarray(x).imag != 0


def isreal(x: ArrayLike) -> Array:
    return asarray(x).imag == 0


def isneginf(x: ArrayLike, out: Out = None) -> Any:
    return uf.logical_and(uf.isinf(x), uf.signbit(x), out=out)


def isposinf(x: ArrayLike, out: Out = None) -> Any:
    return uf.logical_and(uf.isinf(x), ~uf.signbit(x), out=out)


def real_if_close(a: ArrayLike, tol: float = 100) -> Array:
    x = asarray(a)
    if x.dtype.kind != "c":
        return x
    limit = tol * fu.finfo(x).eps if tol > 1 else tol
    return x.real if fu.all(abs(x.imag) < limit) else x


def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike = None,
    neginf: ArrayLike = None,
) -> Any:
    def finite(part: Array) -> Array:
        most = fu.finfo(part).max
        result = where(fu.isnan(part), nan, part)
        result = where(part == math.inf, most if posinf is None else posinf, result)
        result = where(part == -math.inf, -most if neginf is None else neginf, result)
        return cast(result, part.dtype)

    given = asarray(x)
    if given.dtype.kind == "c":
        result = fu.complex(finite(given.real), finite(given.imag))
    else:
        result = _core.copy(given) if given.dtype.kind in "biu" else finite(given)
    return result if copy or not hasattr(x, "__dlpack__") else into(x, result)


def sinc(x: ArrayLike) -> Array:
    y = math.pi * inexact(x)
    return fu.where(y == 0, 1, fu.sin(y) / y)


def i0(x: ArrayLike) -> Array:
    return fu.i0(inexact(x))


def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Array:
    device = device_among([a, b])
    x, y = promoted(a, b if is_number(b) else inexact(array_on(b, device)), 1.0)[:2]
    close: Array = ((abs(x - y) <= abs(y) * rtol + atol) & fu.isfinite(y)) | (x == y)
    return close | (fu.isnan(x) & fu.isnan(y)) if equal_nan else close


def _answer(truths: Array) -> Any:
    """A bool, as NumPy gives, where it can be known."""
    answer = fu.all(truths)
    return answer if _core.is_traced(answer) else builtins.bool(answer)


def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Any:
    return _answer(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Any:
    x, y = arrays(a1, a2)
    if x.shape != y.shape:
        return False
    return _answer((x == y) | (fu.isnan(x) & fu.isnan(y)) if equal_nan else x == y)


def array_equiv(a1: ArrayLike, a2: ArrayLike) -> Any:
    x, y = arrays(a1, a2)
    try:
        return _answer(x == y)
    except fu.ShapeError:
        return False
