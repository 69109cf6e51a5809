"""`x[key]` and `x[key] = value`. As in NumPy, integers and slices give views, and arrays copies."""

from contextvars import ContextVar
from typing import Any

import numpy as np

from . import _core
from ._core import Array, Dim, DType, call
from ._creation import asarray
from ._dtypes import rank_of_kind

_NUMBERS = int, float, complex, Dim, np.generic
# While the body of a branch or a loop is traced, whose writes may never be made.
may_not_run = ContextVar("may_not_run", default=False)


def converted_to(dtype: DType, values: Array) -> Array:
    if values.dtype == dtype:
        return values
    if rank_of_kind(values.dtype) > rank_of_kind(dtype):
        raise TypeError(f"{values.dtype} values do not fit {dtype}; convert one with astype")
    return call("astype", values, dtype)


def _beside(x: Array, values: Array) -> Array:
    return values if values.device == x.device else asarray(values, device=x.device)


def _parts(key: object) -> list[object]:
    return list(key) if isinstance(key, tuple) else [key]


def _subscripts(x: Array, key: object) -> list[object]:
    def converted(part: object) -> object:
        if isinstance(part, list | range) and len(part) == 0:
            return asarray(part, dtype=int, device=x.device)
        if isinstance(part, list | tuple | range | bool | np.ndarray | np.bool):
            return asarray(part, device=x.device)
        if type(part) is not slice and hasattr(part, "__dlpack__"):
            return part if isinstance(part, Array) else asarray(part, device=x.device)
        return part

    return [converted(part) for part in _parts(key)]


def is_window(part: object) -> bool:
    """Whether it is a slice with a traced bound."""
    return type(part) is slice and (_is_traced(part.start) or _is_traced(part.stop))


def _is_traced(bound: object) -> bool:
    return isinstance(bound, Array) and _core.is_traced(bound)


def _at_fixed_place(part: Any) -> object:
    """A subscript that gives the same strides, at a position that is known."""
    if is_window(part):
        return slice(None, None, part.step)
    return 0 if isinstance(part, Array) else part


def get_item(x: Array, key: object, /) -> Array:
    if _core.is_basic_key(key):  # the usual case, which is worth a short way
        basic = key if type(key) is tuple else (key,)
        part = _core.view("subscript", x, basic)
        return part if part.ndim or ... in basic else _core.copy(part)
    subscripts = _subscripts(x, key)
    arrays = [part for part in subscripts if isinstance(part, Array)]
    if arrays and not all(index.ndim == 0 and index.dtype != DType.bool for index in arrays):
        return call("subscript", x, subscripts)
    if any(map(is_window, subscripts)):
        model = _core.view("subscript", x, list(map(_at_fixed_place, subscripts)))
        part = _core.subscript_view(x, subscripts, model)
    elif arrays:  # each stands for an integer, as a number that was passed to `jit` does
        part = _core.subscript_view(x, subscripts, None)
    else:
        part = _core.view("subscript", x, subscripts)
    # One element is a value, as NumPy's scalar is, or `x[i], x[j] = x[j], x[i]` would not swap.
    is_element = part.ndim == 0 and not any(each is ... for each in subscripts)
    return _core.copy(part) if is_element else part


def _is_symbolic(part: object) -> bool:
    bounds = (part.start, part.stop) if type(part) is slice else (part,)
    return any(isinstance(bound, Dim) for bound in bounds)


def _require_in_range(x: Array, subscripts: list[object]) -> None:
    """Left to the read, the error of a bad index would stay with `x` for good."""
    arrays = [each for each in subscripts if isinstance(each, Array)]
    has_integers = any(each.dtype != DType.bool for each in arrays)
    if not has_integers or any(map(_core.is_traced, arrays)) or any(map(is_window, subscripts)):
        return
    if not any(map(_is_symbolic, [*x.shape, *subscripts])):
        blank = call("zeros", x.shape, DType.bool, device=x.device)
        _core.call_any("eval", [call("subscript", blank, subscripts)])


def set_item(x: Array, key: object, value: Any) -> None:
    if isinstance(value, Array):
        value = value if _core.is_weak(value) else converted_to(x.dtype, _beside(x, value))
    elif isinstance(value, list | tuple):
        value = asarray(value, dtype=x.dtype, device=x.device)
    elif not isinstance(value, _NUMBERS):
        value = converted_to(x.dtype, asarray(value, device=x.device))
    is_basic = _core.is_basic_key(key)
    target, subscripts = x, _parts(key) if is_basic else _subscripts(x, key)
    if is_basic or not any(isinstance(part, Array) or is_window(part) for part in subscripts):
        target, subscripts = _core.view("subscript", x, subscripts), []
        # `x[key] += y` has written through the view already, and ends by assigning that to itself.
        if isinstance(value, Array) and _core.is_same_view(target, value):
            return
    elif not may_not_run.get():
        _require_in_range(x, subscripts)
    _core.update(target, lambda: call("set_subscript", target, subscripts, value))
