"""`x[key]` and `x[key] = value`. As in NumPy, integers and slices give views, and arrays copies."""

import operator
from contextvars import ContextVar
from typing import Any

import numpy as np

from . import _core
from ._core import Array, Dim, DType, call
from ._creation import asarray
from ._dtypes import rank_of_kind

# While the body of a branch or a loop is traced, whose writes may never be made.
may_not_run = ContextVar("may_not_run", default=False)


def converted_to(dtype: DType, values: Array) -> Array:
    if values.dtype is dtype:
        return values
    if rank_of_kind(values.dtype) > rank_of_kind(dtype):
        raise TypeError(f"{values.dtype} values do not fit {dtype}; convert one with astype")
    return call("astype", values, dtype)


def _subscripts(x: Array, key: object) -> list[object]:
    def converted(part: object) -> object:
        if isinstance(part, list | range) and len(part) == 0:
            return asarray(part, dtype=int, device=x.device)
        if isinstance(part, list | tuple | range | bool | np.ndarray | np.bool):
            return asarray(part, device=x.device)
        if type(part) is not slice and hasattr(part, "__dlpack__"):
            return part if isinstance(part, Array) else asarray(part, device=x.device)
        return part

    return [converted(part) for part in (key if isinstance(key, tuple) else [key])]


def _axis_of(subscripts: list[object], place: int) -> int:
    def axes_taken(part: object) -> int:
        if isinstance(part, Array) and part.dtype is DType.bool:
            return part.ndim
        return int(part is not None and part is not ...)

    if any(part is ... for part in subscripts[:place]):
        return -sum(map(axes_taken, subscripts[place:]))
    return sum(map(axes_taken, subscripts[:place]))


def _is_traced(bound: object) -> bool:
    return isinstance(bound, Array) and _core.is_traced(bound)


def _window(x: Array, axis: int, part: slice) -> Array:
    """The positions between traced bounds. It cannot get shorter, so to overrun is an error."""
    is_backward = part.step is not None and operator.index(part.step) < 0
    low, high = (part.stop, part.start) if is_backward else (part.start, part.stop)
    are_arrays = isinstance(low, Array) and isinstance(high, Array)
    length = _core.fixed_distance(low, high) if are_arrays else None
    if length is None or (length.bounds[0] if isinstance(length, Dim) else length) < 0:
        raise ValueError(
            "a slice with traced bounds needs a length that is known and not negative, as "
            "x[i : i + 4] has; use narrow or a mask, or make the bounds static"
        )
    # As in x[-4:0], the bounds then count from different ends, and the slice would be empty.
    wraps = part.stop == (-1 if is_backward else 0)
    first = call("where", wraps, x.shape[axis], low + 1 if is_backward else low)
    return _core.window_view(x, axis, first, length)


def _without_traced_slices(x: Array, subscripts: list[object]) -> Array:
    """The part of `x` between their bounds. Only their steps are left among the subscripts."""
    for place, part in enumerate(subscripts):
        if type(part) is slice and (_is_traced(part.start) or _is_traced(part.stop)):
            axis = _axis_of(subscripts, place)
            if -x.ndim <= axis < x.ndim:  # if not, the subscript is refused later
                x = _window(x, axis, part)
                subscripts[place] = slice(None, None, part.step)
    return x


def get_item(x: Array, key: object) -> Array:
    subscripts = _subscripts(x, key)
    x = _without_traced_slices(x, subscripts)
    arrays = [part for part in subscripts if isinstance(part, Array)]
    if not arrays:
        part = _core.view("subscript", x, subscripts)
    elif all(index.ndim == 0 and index.dtype is not DType.bool for index in arrays):
        # It stands for an integer, as a number that was passed to `jit` does.
        part = _core.subscript_view(x, subscripts)
    else:
        return call("subscript", x, subscripts)
    # One element is a value, as NumPy's scalar is, or `x[i], x[j] = x[j], x[i]` would not swap.
    is_element = part.ndim == 0 and not any(each is ... for each in subscripts)
    return _core.copy(part) if is_element else part


def _require_in_range(x: Array, subscripts: list[object]) -> None:
    """Left to the read, the error of a bad index would stay with `x` for good."""
    arrays = [each for each in subscripts if isinstance(each, Array)]
    has_integers = any(each.dtype is not DType.bool for each in arrays)
    is_symbolic = any(isinstance(extent, Dim) for extent in x.shape)
    if has_integers and not is_symbolic and not any(map(_core.is_traced, arrays)):
        blank = call("zeros", x.shape, DType.bool, device=x.device)
        _core.call_any("eval", [call("subscript", blank, subscripts)])


def set_item(x: Array, key: object, value: Any) -> None:
    if isinstance(value, list | tuple):
        value = asarray(value, dtype=x.dtype, device=x.device)
    elif not isinstance(value, int | float | complex | Dim | np.generic) and not (
        isinstance(value, Array) and _core.is_weak(value)
    ):
        value = converted_to(x.dtype, asarray(value, device=x.device))
    subscripts = _subscripts(x, key)
    target = x = _without_traced_slices(x, subscripts)
    if not any(isinstance(part, Array) for part in subscripts):
        target, subscripts = _core.view("subscript", x, subscripts), []
        # `x[key] += y` has written through the view already, and ends by assigning that to itself.
        if isinstance(value, Array) and _core.is_same_view(target, value):
            return
    elif not may_not_run.get():
        _require_in_range(x, subscripts)
    _core.update(target, lambda: call("set_subscript", target, subscripts, value))
