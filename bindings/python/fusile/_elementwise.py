"""Ops on each element by itself."""

from typing import TypeGuard

from . import _core
from ._core import Array, elementwise
from ._dtypes import iinfo, isdtype
from ._ops import maximum, minimum, positive
from ._types import Operand

__all__ = ["clip", "imag", "real"]


def _is_complex_array(x: Operand) -> TypeGuard[Array]:
    return isinstance(x, Array) and isdtype(x.dtype, "complex floating") and not _core.is_weak(x)


def real(x: Operand, /) -> Array:
    """A view."""
    if _is_complex_array(x):
        return _core.part_view(x, False)
    return x if isinstance(x, Array) and not _core.is_weak(x) else elementwise("real", x)


def imag(x: Operand, /) -> Array:
    """A view, of a complex array."""
    return _core.part_view(x, True) if _is_complex_array(x) else elementwise("imag", x)


def clip(x: Array, /, min: Operand | None = None, max: Operand | None = None) -> Array:
    """`minimum(maximum(x, min), max)`, where a bound of None is left out."""
    if isdtype(x.dtype, "integral"):
        limits = iinfo(x.dtype)
        min = None if isinstance(min, int) and min < limits.min else min
        max = None if isinstance(max, int) and max > limits.max else max
    if min is None:
        return positive(x) if max is None else minimum(x, max)
    return maximum(x, min) if max is None else elementwise("clip", x, min, max)
