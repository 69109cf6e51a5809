"""Subscripts as functions."""

from ._core import Array
from ._creation import asarray
from ._types import Operand

__all__ = ["set_subscript", "subscript"]


def subscript(x: Array, key: object, /) -> Array:
    """`x[key]`."""
    return x[key]


def set_subscript(x: Array, key: object, values: Operand, /) -> Array:
    """What `x` would be after `x[key] = values`."""
    changed = asarray(x, copy=True)
    changed[key] = values
    return changed
