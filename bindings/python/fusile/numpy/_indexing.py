"""Reading and writing by index, diagonals and triangles."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

import fusile as fu

from .. import _core
from .._core import Array
from ._array import (
    ArrayLike,
    DTypeLike,
    Out,
    array_on,
    arrays,
    asarray,
    cast,
    device_among,
    indices_beside,
    into,
    is_number,
    is_traced,
    promoted,
    shape_of,
    target_of,
)
from ._creation import along_axes, count_to, eye, ones, ones_like
from ._selection import coordinates
from ._shapes import atleast_1d, ravel, resize

__all__ = [
    "argwhere", "choose", "compress", "copyto", "diag", "diag_indices", "diag_indices_from",
    "diagflat", "diagonal", "extract", "fill_diagonal", "flatnonzero", "ix_", "mask_indices",
    "nonzero", "packbits", "place", "put", "put_along_axis", "putmask", "ravel_multi_index",
    "take", "take_along_axis", "tri", "tril", "tril_indices", "tril_indices_from", "triu",
    "triu_indices", "triu_indices_from", "unpackbits", "unravel_index",
]  # fmt: skip

_Indices = tuple[Array, ...]


def _in_range(indices: Array, length: int, mode: str) -> Array:
    """In the mode "raise", what is out of range gives an IndexError when the result is read."""
    if mode == "raise":
        return fu.take(count_to(length, indices.device), fu.where(indices < 0, length, indices))
    if mode not in ("wrap", "clip"):
        raise ValueError(f"the mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    return indices % length if mode == "wrap" else fu.clip(indices, 0, length - 1)


def take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, out: Out = None, mode: str = "raise"
) -> Any:
    x = array_on(a, device_among([indices]))
    x, along = (ravel(x), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    places = indices_beside(indices, x)
    places = places if mode == "raise" else _in_range(places, x.shape[along], mode)
    return into(out, fu.take(x, places, axis=along))


def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Array:
    x = ravel(arr) if axis is None else asarray(arr)
    return fu.take_along_axis(x, indices_beside(indices, x), axis=axis or 0)


def choose(a: ArrayLike, choices: Sequence[ArrayLike], out: Out = None, mode: str = "raise") -> Any:
    values = promoted(*choices, device=device_among([a]))
    places = _in_range(indices_beside(a, values[0]), len(values), mode)
    places, *values = fu.broadcast_arrays(places, *values)
    return into(out, fu.take_along_axis(fu.stack(values), places[None], axis=0)[0])


def nonzero(a: ArrayLike) -> tuple[Any, ...]:
    x = asarray(a)
    return coordinates(asarray(x, bool)) if is_traced(x) and x.ndim > 0 else fu.nonzero(x)


def flatnonzero(a: ArrayLike) -> Any:
    return nonzero(ravel(a))[0]


def argwhere(a: ArrayLike) -> Array:
    return fu.stack(fu.nonzero(atleast_1d(a)), axis=1)[:, : asarray(a).ndim]


def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: Out = None) -> Any:
    mask, x = arrays(condition, a)
    if mask.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(x, flatnonzero(mask), axis, out)


def extract(condition: ArrayLike, arr: ArrayLike) -> Any:
    return compress(ravel(condition), arr)


def _values_for(target: Array, values: ArrayLike) -> Array:
    return asarray(values, target.dtype, device=target.device)


def copyto(dst: Any, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True) -> None:
    target = target_of(dst)
    values = promoted(target, src)[1] if is_number(src) else array_on(src, target.device)
    while values.ndim > target.ndim and values.shape[0] == 1:
        values = values[0]
    into(dst, values, where, casting)


def put(a: Any, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    target = target_of(a)
    places, values = ravel(indices_beside(ind, target)), _values_for(target, v)
    if values.size > 0:
        flat = _core.copy(target.reshape(-1))
        places = places if mode == "raise" else _in_range(places, flat.size, mode)
        flat[places] = resize(values, places.size)
        _core.assign(target, flat.reshape(target.shape))


def putmask(a: Any, /, mask: ArrayLike, values: ArrayLike) -> None:
    target = target_of(a)
    chosen = asarray(mask, bool, device=target.device).reshape(target.shape)
    into(target, resize(_values_for(target, values), target.shape), chosen)


def place(arr: Any, mask: ArrayLike, vals: ArrayLike) -> None:
    target = target_of(arr)
    chosen, values = ravel(asarray(mask, bool, device=target.device)), _values_for(target, vals)
    if values.size == 0 and fu.any(chosen):
        raise ValueError("Cannot insert from an empty array!")
    if values.size > 0:
        putmask(target, chosen, ravel(values)[(fu.cumulative_sum(chosen) - 1) % values.size])


def put_along_axis(arr: Any, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    target = target_of(arr)
    if axis is None:
        return put(target, indices, values)
    key = along_axes([count_to(n, target.device) for n in target.shape])
    key[normalize_axis_index(axis, target.ndim)] = indices_beside(indices, target)
    target[tuple(key)] = values
    return None


def ix_(*args: ArrayLike) -> _Indices:
    given = arrays(*args)
    if any(x.ndim != 1 for x in given):
        raise ValueError("Cross index must be 1 dimensional")
    vectors = [flatnonzero(x) if x.dtype.kind == "b" else x for x in given]
    return tuple(along_axes([x if x.size else asarray(x, int) for x in vectors]))


def ravel_multi_index(
    multi_index: Sequence[ArrayLike], dims: Any, mode: Any = "raise", order: str = "C"
) -> Array:
    extents = shape_of(dims)
    modes = [mode] * len(extents) if isinstance(mode, str) else mode
    parts = list(zip(arrays(*multi_index), extents, modes, strict=True))
    flat: Any = 0
    for places, extent, own_mode in parts if order == "C" else parts[::-1]:
        flat = flat * extent + _in_range(cast(places, fu.int64), extent, own_mode)
    return _core.copy(flat)


def unravel_index(indices: ArrayLike, shape: Any, order: str = "C") -> _Indices:
    extents, given = shape_of(shape), asarray(indices)
    rest = _in_range(indices_beside(given, given), math.prod(extents), "raise")
    found = []
    for extent in extents[::-1] if order == "C" else extents:
        found.append(rest % extent)
        rest = rest // extent
    return tuple(found[::-1] if order == "C" else found)


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return fu.diagonal(asarray(a), offset, axis1, axis2)


def diagflat(v: ArrayLike, k: int = 0) -> Array:
    x = fu.pad(ravel(v), (0, abs(k)))
    is_on = eye(x.size, k=k, dtype=bool, device=x.device)
    return fu.where(is_on, x[:, None] if k >= 0 else x, False)


def diag(v: ArrayLike, k: int = 0) -> Array:
    x = asarray(v)
    if x.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return diagflat(x, k) if x.ndim == 1 else diagonal(x, k)


def fill_diagonal(a: Any, val: ArrayLike, wrap: bool = False) -> None:
    x = target_of(a)
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError("fill_diagonal: the array must be a matrix, or have equal extents")
    step = sum(x.shape[1] ** power for power in range(x.ndim))
    stop = x.size if wrap or x.ndim > 2 else min(x.size, x.shape[1] ** 2)
    flat = _core.copy(x.reshape(-1))
    flat[:stop:step] = resize(_values_for(x, val), len(range(0, stop, step)))
    _core.assign(x, flat.reshape(x.shape))


def diag_indices(n: int, ndim: int = 2) -> _Indices:
    return (count_to(n, None),) * ndim


def diag_indices_from(arr: ArrayLike) -> _Indices:
    x = asarray(arr)
    if x.ndim < 2 or len(set(x.shape)) > 1:
        raise ValueError("diag_indices_from: the array must have two or more equal extents")
    return (count_to(x.shape[0], x.device),) * x.ndim


def _matrix(m: ArrayLike) -> Array:
    x = asarray(m)
    return fu.broadcast_to(x, (x.size, x.size)) if x.ndim == 1 else x


def tril(m: ArrayLike, k: int = 0) -> Array:
    return fu.tril(_matrix(m), k=k)


def triu(m: ArrayLike, k: int = 0) -> Array:
    return fu.triu(_matrix(m), k=k)


def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float) -> Array:
    return tril(ones((N, N if M is None else M), dtype), k)


def mask_indices(n: int, mask_func: Callable[..., ArrayLike], k: int = 0) -> _Indices:
    return nonzero(mask_func(ones((n, n), int), k))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> _Indices:
    return nonzero(tri(n, m, k, bool))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> _Indices:
    return nonzero(~tri(n, m, k - 1, bool))


def tril_indices_from(arr: ArrayLike, k: int = 0) -> _Indices:
    return nonzero(fu.tril(ones_like(arr, bool), k=k))


def triu_indices_from(arr: ArrayLike, k: int = 0) -> _Indices:
    return nonzero(fu.triu(ones_like(arr, bool), k=k))


def _bit_places(bitorder: str, beside: Array) -> Array:
    if bitorder not in ("big", "little"):
        raise ValueError("'bitorder' must be either 'little' or 'big'")
    places = count_to(8, beside.device, fu.uint8)
    return places if bitorder == "little" else 7 - places


def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Array:
    x = fu.moveaxis(ravel(a) if axis is None else asarray(a), axis or 0, -1)
    if x.dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    bits = fu.pad(x != 0, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % 8)])
    octets = bits.reshape(*x.shape[:-1], bits.shape[-1] // 8, 8) << _bit_places(bitorder, x)
    return fu.moveaxis(fu.sum(octets, -1, dtype=fu.uint8), -1, axis or 0)


def unpackbits(
    a: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    x = fu.moveaxis(ravel(a) if axis is None else asarray(a), axis or 0, -1)
    if x.dtype != fu.uint8:
        raise TypeError("Expected an input array of unsigned byte data type")
    bits = (x[..., None] >> _bit_places(bitorder, x) & 1).reshape(*x.shape[:-1], 8 * x.shape[-1])
    bits = fu.pad(bits, [(0, 0)] * (x.ndim - 1) + [(0, max((count or 0) - bits.shape[-1], 0))])
    return fu.moveaxis(bits[..., :count], -1, axis or 0)
