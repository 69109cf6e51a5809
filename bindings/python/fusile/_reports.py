"""Seeing what runs."""

from collections.abc import Callable
from typing import Any

from . import _core
from ._core import KernelTiming, KernelTotal, Profile
from ._graph import Graph
from ._notebooks import Text
from ._runtime import arrays_among, eval
from ._transforms import explain_call

__all__ = ["KernelTiming", "KernelTotal", "Profile", "explain", "profile"]


def explain(*args: Any, source: bool = False, **kwargs: Any) -> str:
    """The kernels that `eval` of these arrays or trees would launch now.

    `explain(f, *args, **kwargs)` gives those of that call of a graph or a `jit` function, and of
    any other function as if it were under `jit`. It runs none of them, and writes to no array.
    """
    if args and isinstance(args[0], Graph):
        return Text(args[0]._explain(args[1:], kwargs, source))
    if args and callable(args[0]) and not arrays_among(args[0]):
        return Text(explain_call(args[0], args[1:], kwargs, source))
    if kwargs:
        raise TypeError(f"explain: '{next(iter(kwargs))}' is no argument, as no function is given")
    return Text(_core.explain(arrays_among(args), source))


def profile(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Profile:
    """Calls the function, evaluates its results, and times each kernel. `print` shows a table."""
    eval(args, kwargs)
    return _core.profile(lambda: eval(function(*args, **kwargs), args, kwargs))
