"""Sorting, searching and sets."""

from typing import Literal, NamedTuple

from ._array import Array
from ._core import call, call_many
from ._types import Operand
from ._wrapping import unary

__all__ = [
    "TopK", "UniqueAll", "UniqueCounts", "UniqueInverse", "argsort", "isin", "searchsorted", "sort",
    "top_k", "unique_all", "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip

unique_values = unary("unique_values")


class TopK(NamedTuple):
    values: Array
    indices: Array


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def sort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    return call("sort", x, axis, descending=descending)


def argsort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    return call("argsort", x, axis, descending=descending)


def top_k(x: Array, k: int, /, *, axis: int = -1, largest: bool = True) -> TopK:
    return TopK(*call_many("top_k", x, k, axis, largest=largest))


def searchsorted(
    x1: Array,
    x2: Operand,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: Array | None = None,
) -> Array:
    return call("searchsorted", x1 if sorter is None else x1[sorter], x2, side=side)


def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Array:
    found = call("isin", x1, x2)
    return ~found if invert else found


def unique_all(x: Array, /) -> UniqueAll:
    return UniqueAll(*call_many("unique_all", x))


def unique_counts(x: Array, /) -> UniqueCounts:
    return UniqueCounts(*call_many("unique_counts", x))


def unique_inverse(x: Array, /) -> UniqueInverse:
    return UniqueInverse(*call_many("unique_inverse", x))
