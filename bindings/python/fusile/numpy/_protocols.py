"""What happens when NumPy's own functions are given these arrays.

Those that this package has run on the device. Libraries such as SciPy and Matplotlib call others
too, so the rest run on the host as they would for any array. Under a transform they cannot.
"""

import importlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy

import fusile as fu

from .._core import Array, call
from .._exchange import with_host_arrays
from . import _host
from ._array import PYTHON_NUMBERS, UnsupportedError, inexact, is_traced, leaves_of, on_host
from ._selection import Selection

_Function = Callable[..., Any]
_PLAIN = {numpy.ndarray, list, tuple, range, *PYTHON_NUMBERS}
# SciPy's ufuncs that the library has, with the same domain and accuracy.
_SPECIAL = {name: name for name in ("erf", "erfc", "erfinv", "ndtr", "ndtri")} | {
    "expit": "sigmoid"
}
_counterparts: dict[object, _Function] = {}


def is_operand(x: object) -> bool:
    """Other classes, such as masked arrays, sparse matrices and tables, have rules of their own."""
    return type(x) in _PLAIN or isinstance(x, Array | Selection | numpy.generic | fu.Dim)


def stand_in_for(module: str, ours: dict[str, Any]) -> None:
    """Makes the functions of that module of NumPy call those of the same names."""
    theirs = vars(importlib.import_module(module))
    for name in (theirs.keys() & ours.keys()) - set(_host.__all__):
        if callable(ours[name]) and ours[name] is not theirs[name]:
            _counterparts[theirs[name]] = ours[name]


def _require_values(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if any(map(is_traced, leaves_of((args, *kwargs.values())))):
        raise UnsupportedError(
            f"fusile.numpy does not have {name} for these arguments, and NumPy cannot run it on "
            "the host while they are traced"
        )


def array_function(
    _self: Array,
    function: _Function,
    types: Iterable[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    own = _counterparts.get(function)
    if own is not None and all(each is numpy.ndarray or issubclass(each, Array) for each in types):
        try:
            return own(*args, **kwargs)
        except UnsupportedError:
            pass
    _require_values(f"{function.__module__}.{function.__name__}", args, kwargs)
    return with_host_arrays(function, args, kwargs)


def array_ufunc(_self: Array, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    own, outs = _counterparts.get(ufunc), kwargs.get("out", ())
    if own is None and ufunc.__name__ in _SPECIAL and not kwargs and inputs[0].dtype.kind != "c":
        return call(_SPECIAL[ufunc.__name__], inexact(inputs[0]))
    if own is not None and all(map(is_operand, [*inputs, *(x for x in outs if x is not None)])):
        options = kwargs | {"out": outs[0]} if len(outs) == 1 else kwargs
        try:
            return getattr(own, method)(*inputs, **options)
        except UnsupportedError:
            pass
    _require_values(f"the ufunc {ufunc.__name__}", inputs, kwargs)
    if method == "at" and isinstance(inputs[0], Array):
        outs = inputs[:1]
    host_inputs, host_options = on_host(inputs), on_host(kwargs)
    result = getattr(ufunc, method)(*host_inputs, **host_options)
    for out, values in zip(outs, host_options.get("out", host_inputs), strict=False):
        if isinstance(out, Array):
            out[...] = values
    return outs[0] if len(outs) == 1 and method != "at" else result
