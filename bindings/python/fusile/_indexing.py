"""Subscripts as functions."""

import builtins
from collections.abc import Sequence

from ._core import Array, view
from ._creation import asarray
from ._subscripts import is_window
from ._types import Operand

__all__ = ["set_subscript", "slice", "subscript"]


def slice(x: Array, slices: Sequence[builtins.slice], /) -> Array:
    """A view, with one slice for each leading axis."""
    return asarray(x)[tuple(slices)] if any(map(is_window, slices)) else view("slice", x, slices)


def subscript(x: Array, key: object, /) -> Array:
    """`x[key]`."""
    return x[key]


def set_subscript(x: Array, key: object, values: Operand, /) -> Array:
    """What `x` would be after `x[key] = values`."""
    changed = asarray(x, copy=True)
    changed[key] = values
    return changed
