"""Questions about shapes and dtypes, and the functions that rearrange one array."""

import math
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import fusile as fu

from .. import _core
from .._core import Array
from ._array import (
    TYPES,
    ArrayLike,
    Axes,
    DTypeLike,
    array_on,
    arrays,
    asarray,
    is_number,
    refuse,
    scalar,
    shape_of,
    size_of,
    supported,
)
from ._creation import array, count_to, zeros
from ._selection import Selection

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_shapes",
    "broadcast_to", "can_cast", "common_type", "expand_dims", "flip", "fliplr", "flipud",
    "iscomplexobj", "isrealobj", "isscalar", "matrix_transpose", "may_share_memory", "moveaxis",
    "ndim", "permute_dims", "ravel", "repeat", "reshape", "resize", "result_type", "roll",
    "rollaxis", "rot90", "shape", "size", "squeeze", "swapaxes", "tile", "transpose",
]  # fmt: skip


def _described(a: ArrayLike) -> Any:
    return a if isinstance(a, Selection | numpy.ndarray | numpy.generic) else asarray(a)


def shape(a: ArrayLike) -> tuple[int, ...]:
    return tuple(_described(a).shape)


def ndim(a: ArrayLike) -> int:
    return int(_described(a).ndim)


def size(a: ArrayLike, axis: Axes = None) -> Any:
    x = _described(a)
    if axis is None:
        return x.size
    return math.prod(x.shape[each] for each in normalize_axis_tuple(axis, x.ndim))


def isscalar(element: object) -> bool:
    return isinstance(element, scalar) or is_number(element) or numpy.isscalar(element)


def iscomplexobj(x: ArrayLike) -> bool:
    return bool(_described(x).dtype.kind == "c")


def isrealobj(x: ArrayLike) -> bool:
    return not iscomplexobj(x)


def _for_promotion(x: Any) -> Any:
    if isinstance(x, Array):
        return TYPES[_core.type_code(x)]() if is_number(x) else supported(x.dtype)
    return x.__numpy_dtype__ if isinstance(x, fu.DType) else x


def result_type(*arrays_and_dtypes: ArrayLike) -> Any:
    return numpy.result_type(*map(_for_promotion, arrays_and_dtypes))


def can_cast(from_: ArrayLike, to: DTypeLike, casting: Any = "safe") -> bool:
    return numpy.can_cast(_for_promotion(from_), _for_promotion(to), casting)


def common_type(*arrays: ArrayLike) -> Any:
    return numpy.common_type(*(numpy.empty(0, result_type(x)) for x in arrays))


def may_share_memory(a: ArrayLike, b: ArrayLike, /, max_work: int | None = None) -> bool:
    if isinstance(a, Array) and isinstance(b, Array):
        return _core.may_overlap(a, b)
    return numpy.may_share_memory(numpy.asarray(a), numpy.asarray(b))


def reshape(a: ArrayLike, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    x, extents = asarray(a), shape_of(shape)
    if order == "F":
        return fu.reshape(x.T, extents[::-1], copy=copy).T
    if order != "C" and x.ndim > 1:
        refuse(f"the order '{order}', which depends on the layout of memory; use 'C' or 'F'")
    return fu.reshape(x, extents, copy=copy)


def ravel(a: ArrayLike, order: str = "C") -> Array:
    """A view if `a` is contiguous, and else a copy."""
    x = asarray(a).T if order == "F" else asarray(a)
    is_contiguous = _core.is_contiguous(x)
    flat = reshape(x, x.size, "C" if is_contiguous or order == "F" else order)
    return flat if is_contiguous else _core.copy(flat)


def transpose(a: ArrayLike, axes: Any = None) -> Array:
    return asarray(a).T if axes is None else fu.permute_dims(asarray(a), shape_of(axes))


permute_dims = transpose


def matrix_transpose(x: ArrayLike, /) -> Array:
    return asarray(x).mT


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    return fu.swapaxes(asarray(a), axis1, axis2)


def moveaxis(a: ArrayLike, source: Axes, destination: Axes) -> Array:
    return fu.moveaxis(asarray(a), source, destination)


def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Array:
    x = asarray(a)
    axis, start = normalize_axis_index(axis, x.ndim), start + x.ndim if start < 0 else start
    return fu.moveaxis(x, axis, start - 1 if axis < start else start)


def squeeze(a: ArrayLike, axis: Axes = None) -> Array:
    return fu.squeeze(asarray(a), axis)


def expand_dims(a: ArrayLike, axis: int | tuple[int, ...]) -> Array:
    return fu.expand_dims(asarray(a), axis)


def _one_or_all(results: list[Array]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def atleast_1d(*arys: ArrayLike) -> Any:
    return _one_or_all([array(x, copy=None, ndmin=1) for x in arrays(*arys)])


def atleast_2d(*arys: ArrayLike) -> Any:
    return _one_or_all([array(x, copy=None, ndmin=2) for x in arrays(*arys)])


def atleast_3d(*arys: ArrayLike) -> Any:
    return _one_or_all([x if x.ndim > 2 else atleast_2d(x)[..., None] for x in arrays(*arys)])


def broadcast_shapes(*args: Any) -> tuple[int, ...]:
    return fu.broadcast_shapes(*map(shape_of, args))


def broadcast_to(array: ArrayLike, shape: Any, subok: bool = False) -> Array:
    return fu.broadcast_to(asarray(array), shape_of(shape))


def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[Array, ...]:
    return fu.broadcast_arrays(*arrays(*args))


def flip(m: ArrayLike, axis: Axes = None) -> Array:
    return fu.flip(asarray(m), axis=axis)


def flipud(m: ArrayLike) -> Array:
    return flip(m, 0)


def fliplr(m: ArrayLike) -> Array:
    return flip(m, 1)


def rot90(m: ArrayLike, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Array:
    x = asarray(m)
    first, second = normalize_axis_tuple(axes, x.ndim)
    for _ in range(k % 4):
        x = fu.swapaxes(flip(x, second), first, second)
    return x


def roll(a: ArrayLike, shift: ArrayLike, axis: Axes = None) -> Array:
    x = asarray(a)
    if axis is None and x.ndim != 1:
        return roll(x.reshape(x.size), shift, 0).reshape(x.shape)
    is_position = isinstance(shift, Array) and shift.ndim == 0
    shifts, axes = (shift,) if is_position else shape_of(shift), shape_of(axis or 0)
    count = max(len(shifts), len(axes))
    pairs = zip(shifts * (count // len(shifts)), axes * (count // len(axes)), strict=True)
    for steps, along in pairs:
        x = fu.roll(x, steps, axis=along)
    return x


def tile(A: ArrayLike, reps: Any) -> Array:
    return _core.copy(fu.tile(asarray(A), shape_of(reps)))


def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Array:
    x = atleast_1d(a)
    counts = array_on(repeats, x.device) if hasattr(repeats, "__len__") else repeats
    if getattr(counts, "size", 1) == 1:
        counts = size_of(counts.reshape(()) if isinstance(counts, Array) else counts)
    return fu.repeat(x, counts, axis=axis)


def resize(a: ArrayLike, new_shape: Any) -> Array:
    flat, extents = ravel(a), shape_of(new_shape)
    if flat.size == 0:
        return zeros(extents, flat.dtype, device=flat.device)
    return flat[count_to(math.prod(extents), flat.device) % flat.size].reshape(extents)
