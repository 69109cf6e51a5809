"""The objects that make arrays from subscripts."""

import math
from collections.abc import Iterator
from typing import Any

import numpy

import fusile as fu

from .._core import Array
from ._array import ArrayLike, asarray, device_among, promoted, refuse
from ._creation import arange, array, linspace, meshgrid

__all__ = ["c_", "mgrid", "ndenumerate", "ogrid", "r_"]


def _bounds(part: slice) -> tuple[Any, Any, Any]:
    return part.start or 0, part.stop, 1 if part.step is None else part.step


def _is_count(step: object) -> bool:
    """An imaginary step is a number of points, of which the last is the end."""
    return isinstance(step, complex | numpy.complexfloating)


def _grid_points(part: slice) -> Any:
    start, stop, step = _bounds(part)
    count = int(abs(step)) if _is_count(step) else math.ceil((stop - start) / step)
    if _is_count(step):
        step = (stop - start) / (count - 1) if count > 1 else 1.0
    return arange(count, dtype=promoted(start, stop, step)[0].dtype) * step + start


class _Grid:
    def __init__(self, *, is_sparse: bool) -> None:
        self.is_sparse = is_sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice):
            return _grid_points(key) if _is_count(key.step) else arange(*_bounds(key))
        grids = meshgrid(*promoted(*map(_grid_points, key)), sparse=self.is_sparse, indexing="ij")
        return grids if self.is_sparse else fu.stack(grids)


class _Concatenator:
    def __init__(self, *, has_columns: bool) -> None:
        self.has_columns = has_columns

    def __getitem__(self, key: Any) -> Array:
        def piece(part: Any) -> ArrayLike:
            if isinstance(part, str):
                refuse(f"the directive '{part}' in r_ and c_; use concatenate")
            if not isinstance(part, slice):
                return part
            start, stop, step = _bounds(part)
            if _is_count(step):
                return linspace(start, stop, int(abs(step)), device=device)
            return arange(start, stop, step, device=device)

        device = device_among([key])
        pieces = promoted(*map(piece, key if isinstance(key, tuple) else [key]))
        if self.has_columns:
            return fu.concat([x.reshape(-1, 1) if x.ndim < 2 else x for x in pieces], axis=-1)
        return fu.concat([array(x, ndmin=1) for x in pieces])


mgrid, ogrid = _Grid(is_sparse=False), _Grid(is_sparse=True)
r_, c_ = _Concatenator(has_columns=False), _Concatenator(has_columns=True)


def ndenumerate(arr: ArrayLike) -> Iterator[tuple[tuple[int, ...], Any]]:
    x = asarray(arr)
    return zip(numpy.ndindex(x.shape), x.reshape(x.size), strict=True)
