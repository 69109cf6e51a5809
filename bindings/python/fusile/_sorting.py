"""Sorting and searching, with the further options of the array API."""

from typing import Literal

from ._core import Array, call
from ._types import Operand

__all__ = ["argsort", "isin", "searchsorted", "sort"]


def sort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """Always stable. NaN goes last."""
    return call("sort", x, axis, descending=descending)


def argsort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The positions that would sort `x`."""
    return call("argsort", x, axis, descending=descending)


def searchsorted(
    x1: Array,
    x2: Operand,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: Array | None = None,
) -> Array:
    """Where each of `x2` would go in `x1`, which ascends in the order of `sorter`."""
    return call("searchsorted", x1 if sorter is None else x1[sorter], x2, side=side)


def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Array:
    """Whether each of `x1` equals any element of `x2`."""
    found = call("isin", x1, x2)
    return ~found if invert else found
