"""Sorting, searching and sets. Every sort is stable, so `kind` changes nothing."""

from typing import Any

import fusile as fu

from .._core import Array
from .._ops import UniqueAll, UniqueCounts, UniqueInverse
from ._array import ArrayLike, arrays, asarray, indices_beside, promoted, refuse, size_of
from ._creation import ones, zeros_like
from ._shapes import ravel

__all__ = [
    "argpartition", "argsort", "intersect1d", "isin", "lexsort", "partition", "searchsorted",
    "setdiff1d", "setxor1d", "sort", "sort_complex", "union1d", "unique", "unique_all",
    "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip


def _to_sort(a: ArrayLike, axis: int | None, order: None) -> tuple[Array, int]:
    if order is not None:
        refuse("sorting by fields, since it has no structured arrays")
    return (ravel(a), 0) if axis is None else (asarray(a), axis)


def lexsort(keys: ArrayLike, axis: int = -1) -> Array:
    first, *others = arrays(*keys) if isinstance(keys, list | tuple) else fu.unstack(asarray(keys))
    order = argsort(first, axis)
    for key in others:
        refined = argsort(fu.take_along_axis(key, order, axis=axis), axis)
        order = fu.take_along_axis(order, refined, axis=axis)
    return order


def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
) -> Array:
    x, along = _to_sort(a, axis, order)
    if x.dtype.kind == "c":
        return lexsort([x.imag, x.real, fu.isnan(x)], along)
    return fu.argsort(x, axis=along)


def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
) -> Array:
    x, along = _to_sort(a, axis, order)
    if x.dtype.kind == "c":
        return fu.take_along_axis(x, argsort(x, along), axis=along)
    return fu.sort(x, axis=along)


def sort_complex(a: ArrayLike) -> Array:
    x = sort(a)
    is_narrow = x.dtype == fu.complex64 or (x.dtype.kind in "iu" and x.dtype.itemsize <= 2)
    return asarray(x, "complex64" if is_narrow else complex)


def _is_one(kth: ArrayLike, x: Array) -> bool:
    """Else a sort serves, which partitions at every position."""
    return asarray(kth).ndim == 0 and x.dtype.kind != "c"


def partition(
    a: ArrayLike, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Array:
    x, along = _to_sort(a, axis, order)
    return fu.partition(x, size_of(kth), along) if _is_one(kth, x) else sort(x, along)


def argpartition(
    a: ArrayLike, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Array:
    x, along = _to_sort(a, axis, order)
    return fu.argpartition(x, size_of(kth), along) if _is_one(kth, x) else argsort(x, along)


def searchsorted(a: ArrayLike, v: ArrayLike, side: Any = "left", sorter: ArrayLike = None) -> Array:
    x, values = promoted(*arrays(a, v))
    order = None if sorter is None else indices_beside(sorter, x)
    return fu.searchsorted(x, values, side=side, sorter=order)


def _starts_of_runs(rows: Array, equal_nan: bool) -> Array:
    differ = rows[1:] != rows[:-1]
    if equal_nan:
        differ &= ~(fu.isnan(rows[1:]) & fu.isnan(rows[:-1]))
    differ = fu.any(differ, tuple(range(1, rows.ndim)))
    return fu.concat([ones(min(len(rows), 1), bool, device=rows.device), differ])


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    x = asarray(ar)
    rows = ravel(x) if axis is None else fu.moveaxis(x, axis, 0)
    table = rows.reshape(len(rows), rows.size // max(len(rows), 1))
    order = lexsort(table.T[::-1]) if table.size else zeros_like(rows, int, shape=len(rows))
    in_order = sort(rows) if rows.ndim == 1 else rows[order]
    is_start = _starts_of_runs(in_order, equal_nan and rows.ndim == 1)
    starts = fu.nonzero(is_start)[0]
    results = [fu.moveaxis(in_order[starts], 0, axis or 0)]
    if return_index:
        results.append(order[starts])
    if return_inverse:
        inverse = fu.index_set(order, order, fu.cumulative_sum(is_start) - 1)
        results.append(inverse.reshape(x.shape) if axis is None else inverse)
    if return_counts:
        results.append(fu.diff(starts, append=asarray([len(rows)], device=x.device)))
    return results[0] if len(results) == 1 else tuple(results)


def unique_values(x: ArrayLike, /) -> Any:
    return unique(x, equal_nan=False)


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    return UniqueInverse(*unique(x, return_inverse=True, equal_nan=False))


def unique_all(x: ArrayLike, /) -> UniqueAll:
    return UniqueAll(*unique(x, True, True, True, equal_nan=False))


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Array:
    return fu.isin(*promoted(*arrays(element, test_elements)), invert=invert)


def _joined(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    return fu.concat(promoted(*arrays(ar1, ar2)), axis=None)


def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Any:
    return unique(_joined(ar1, ar2))


def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    (a, in_a), (b, in_b) = (unique(x, True) for x in promoted(*arrays(ar1, ar2)))
    is_common = isin(a, b)
    return (a[is_common], in_a[is_common], in_b[isin(b, a)]) if return_indices else a[is_common]


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    a: Array = ravel(ar1) if assume_unique else unique(ar1)
    return a[isin(a, ar2, invert=True)]


def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    a, b = arrays(ar1, ar2)
    return sort(_joined(setdiff1d(a, b), setdiff1d(b, a)))
