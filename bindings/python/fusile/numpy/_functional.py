"""Functions that call the user's own, once for each element or row as NumPy's do."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

import fusile as fu

from .. import _core
from .._core import Array
from ._array import (
    ArrayLike,
    array_on,
    arrays,
    asarray,
    cast,
    device_among,
    is_traced,
    on_host,
    refuse,
    shape_of,
)
from ._creation import zeros_like

__all__ = ["apply_along_axis", "apply_over_axes", "piecewise", "vectorize"]

_Function = Callable[..., Any]


def apply_along_axis(
    func1d: _Function, axis: int, arr: ArrayLike, *args: Any, **kwargs: Any
) -> Array:
    x = asarray(arr)
    axis = normalize_axis_index(axis, x.ndim)
    rows = fu.moveaxis(x, axis, -1)
    places = numpy.ndindex(rows.shape[:-1])
    found = [array_on(func1d(rows[place], *args, **kwargs), x.device) for place in places]
    if not found:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = found[0]
    joined = fu.stack([cast(each, first.dtype) for each in found])
    joined = joined.reshape(rows.shape[:-1] + first.shape)
    return fu.moveaxis(joined, list(range(-first.ndim, 0)), list(range(axis, axis + first.ndim)))


def apply_over_axes(func: _Function, a: ArrayLike, axes: int | Sequence[int]) -> Array:
    x = asarray(a)
    for axis in shape_of(axes):
        result = asarray(func(x, normalize_axis_index(axis, x.ndim)))
        x = result if result.ndim == x.ndim else fu.expand_dims(result, axis)
    return x


def piecewise(
    x: ArrayLike, condlist: ArrayLike, funclist: Sequence[Any], *args: Any, **kw: Any
) -> Array:
    given = asarray(x)
    values = given.reshape(-1)
    masks = list(fu.unstack(asarray(condlist, bool, device=given.device).reshape(-1, given.size)))
    if len(funclist) == len(masks) + 1:
        masks.append(~fu.any(fu.stack(masks), 0))
    if len(funclist) != len(masks):
        raise ValueError("piecewise: give a function for each condition, and at most one more")
    result = zeros_like(values)
    for mask, piece in zip(masks, funclist, strict=True):
        if _core.is_traced(mask) or fu.any(mask):
            result[mask] = piece(values[mask], *args, **kw) if callable(piece) else piece
    return result.reshape(given.shape)


def vectorize(
    pyfunc: _Function,
    otypes: Any = None,
    doc: str | None = None,
    excluded: Collection[int | str] | None = None,
    cache: bool = False,
    signature: str | None = None,
) -> _Function:
    """A Python loop over the elements, as NumPy's is. Traced arrays go through `vmap` instead."""
    on_host_arrays = numpy.vectorize(pyfunc, otypes, doc, excluded, cache, signature)

    @functools.wraps(pyfunc)
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        if not any(map(is_traced, [*args, *kwargs.values()])):
            found = on_host_arrays(*on_host(args), **on_host(kwargs))
            return fu.tree.map(lambda x: asarray(x, device=device_among(args)), found)
        if kwargs or excluded or signature or otypes:
            refuse("keywords and options of a vectorized function under a transform; use vmap")
        operands = fu.broadcast_arrays(*arrays(*args))
        found = fu.vmap(pyfunc)(*(x.reshape(-1) for x in operands))
        return fu.tree.map(lambda x: asarray(x).reshape(operands[0].shape), found)

    return vectorized
