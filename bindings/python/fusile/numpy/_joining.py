"""Joining, parting and padding arrays."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy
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
    into,
    on_host,
    promoted,
    refuse,
    shape_of,
    supported,
)
from ._creation import array, linspace
from ._shapes import atleast_1d, atleast_2d, atleast_3d, ravel

__all__ = [
    "append", "array_split", "block", "column_stack", "concat", "concatenate", "delete", "dsplit",
    "dstack", "hsplit", "hstack", "insert", "pad", "row_stack", "split", "stack", "trim_zeros",
    "unstack", "vsplit", "vstack",
]  # fmt: skip

_Pieces = Sequence[ArrayLike]


def _alike(pieces: _Pieces, dtype: DTypeLike, casting: Any) -> list[Array]:
    if len(pieces) == 0:
        raise ValueError("need at least one array to join")
    found = arrays(*pieces)
    if dtype is None:
        return promoted(*found)
    for x in found:
        if not numpy.can_cast(x.dtype.type, supported(dtype), casting):
            raise TypeError(f"Cannot cast {x.dtype} to {supported(dtype)} by the rule '{casting}'")
    return [asarray(x, dtype) for x in found]


def concatenate(
    arrays: _Pieces,
    /,
    axis: int | None = 0,
    out: Out = None,
    *,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Any:
    return into(out, fu.concat(_alike(arrays, dtype, casting), axis=axis), casting=casting)


concat = concatenate


def stack(
    arrays: _Pieces,
    axis: int = 0,
    out: Out = None,
    *,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Any:
    return into(out, fu.stack(_alike(arrays, dtype, casting), axis=axis), casting=casting)


def vstack(tup: _Pieces, *, dtype: DTypeLike = None, casting: str = "same_kind") -> Array:
    return fu.concat([atleast_2d(x) for x in _alike(tup, dtype, casting)])


row_stack = vstack


def hstack(tup: _Pieces, *, dtype: DTypeLike = None, casting: str = "same_kind") -> Array:
    pieces = [atleast_1d(x) for x in _alike(tup, dtype, casting)]
    return fu.concat(pieces, axis=min(pieces[0].ndim - 1, 1))


def dstack(tup: _Pieces) -> Array:
    return fu.concat([atleast_3d(x) for x in _alike(tup, None, "")], axis=2)


def column_stack(tup: _Pieces) -> Array:
    return fu.concat([x if x.ndim > 1 else x.reshape(-1, 1) for x in _alike(tup, None, "")], axis=1)


def block(arrays: ArrayLike) -> Array:
    def depth_of(nested: ArrayLike) -> int:
        if isinstance(nested, tuple):
            raise TypeError("block: only lists can arrange blocks, and not tuples")
        depths = set(map(depth_of, nested)) if isinstance(nested, list) else {-1}
        if len(depths) != 1:
            raise ValueError("block: the lists are empty, or their depths are mismatched")
        return depths.pop() + 1

    def rank_of(nested: ArrayLike) -> int:
        return max(map(rank_of, nested)) if isinstance(nested, list) else numpy.ndim(nested)

    def joined(nested: ArrayLike, depth: int) -> Array:
        if depth == 0:
            return array(nested, ndmin=rank, device=device)
        return fu.concat(promoted(*(joined(each, depth - 1) for each in nested)), axis=-depth)

    rank, device = max(depth_of(arrays), rank_of(arrays)), device_among([arrays])
    return joined(arrays, depth_of(arrays))


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Any:
    return concatenate([arr, values], axis)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    return fu.unstack(asarray(x), axis=axis)


def _along(x: Array, axis: int, key: object) -> Array:
    return x[*[slice(None)] * axis, key]


def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    x = asarray(ary)
    axis = normalize_axis_index(axis, x.ndim)
    if numpy.ndim(indices_or_sections) > 0:
        ends = [0, *shape_of(indices_or_sections), x.shape[axis]]
    else:
        count = int(indices_or_sections)
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, longer = divmod(x.shape[axis], count)
        ends = [piece * each + min(piece, longer) for piece in range(count + 1)]
    return [_along(x, axis, slice(*pair)) for pair in itertools.pairwise(ends)]


def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    x = asarray(ary)
    if numpy.ndim(indices_or_sections) == 0 and x.shape[axis] % int(indices_or_sections):
        raise ValueError("array split does not result in an equal division")
    return array_split(x, indices_or_sections, axis)


def hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, min(asarray(ary).ndim - 1, 1))


def vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    if asarray(ary).ndim < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


def dsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 2)


def _with_axis(arr: ArrayLike, axis: int | None) -> tuple[Array, int]:
    x = ravel(arr) if axis is None else asarray(arr)
    return x, normalize_axis_index(axis or 0, x.ndim)


def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Array:
    """The positions are read, since the length follows from them."""
    x, along = _with_axis(arr, axis)
    return _along(x, along, numpy.delete(numpy.arange(x.shape[along]), on_host(obj)))


def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Array:
    """The positions are read."""
    x, along = _with_axis(arr, axis)
    length, where = x.shape[along], on_host(obj)
    places = numpy.arange(*where.indices(length)) if isinstance(where, slice) else where
    added = array(values, x.dtype, copy=None, ndmin=x.ndim, device=x.device)
    if numpy.ndim(places) == 0:
        added = fu.moveaxis(added, 0, along)
    if numpy.asarray(places).dtype == bool:
        places = numpy.flatnonzero(places)
    count = added.shape[along] if numpy.size(places) == 1 else numpy.size(places)
    added = fu.broadcast_to(added, (*x.shape[:along], count, *x.shape[along + 1 :]))
    order = numpy.insert(numpy.arange(length), places, length + numpy.arange(count))
    return _along(fu.concat([x, added], axis=along), along, order)


def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: int | None = None) -> Array:
    x = asarray(filt)
    for along, places in enumerate(fu.nonzero(x)):
        if axis is None or along == normalize_axis_index(axis, x.ndim):
            start, stop = (int(places.min()), int(places.max()) + 1) if places.size else (0, 0)
            start = start if "f" in trim.lower() else 0
            stop = stop if "b" in trim.lower() or not places.size else x.shape[along]
            x = _along(x, along, slice(start, stop))
    return x


_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": fu.max, "minimum": fu.min, "mean": fu.mean, "median": fu.median,
}  # fmt: skip
_PAD_OPTIONS = {
    "constant": "constant_values", "linear_ramp": "end_values", "empty": "", "edge": "",
    "wrap": "", "reflect": "", "symmetric": "",
} | dict.fromkeys(_STATISTICS, "stat_length")  # fmt: skip


def _margin(inward: Array, width: int, mode: str, setting: Any) -> Any:
    """What goes before the rows of `inward`, the outermost first."""
    if mode == "linear_ramp":
        return linspace(setting, inward[0], width, endpoint=False, dtype=inward.dtype)
    if mode in _STATISTICS:
        is_rounded = inward.dtype.kind in "iu" and mode in ("mean", "median")
        rows = inward[: None if setting is None else int(setting)]
        value = _STATISTICS[mode](asarray(rows, float) if is_rounded else rows, 0)
        setting = fu.rint(value) if is_rounded else value
    value = cast(array_on(setting, inward.device), inward.dtype)
    return fu.broadcast_to(value, (width, *inward.shape[1:]))


def pad(array: ArrayLike, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    x = asarray(array)
    if mode not in _PAD_OPTIONS or kwargs.pop("reflect_type", "even") != "even":
        refuse(f"pad with the mode {mode!r}" + " and an odd reflection" * (mode in _PAD_OPTIONS))
    setting = kwargs.pop(_PAD_OPTIONS[mode], None if mode in _STATISTICS else 0)
    if kwargs:
        raise ValueError(f"unsupported keyword arguments for mode '{mode}': {set(kwargs)}")
    if isinstance(pad_width, dict):
        given = {normalize_axis_index(axis, x.ndim): each for axis, each in pad_width.items()}
        pad_width = [numpy.broadcast_to(given.get(axis, 0), 2) for axis in range(x.ndim)]
    widths = numpy.broadcast_to(on_host(pad_width), (x.ndim, 2)).tolist()
    if mode in ("edge", "reflect", "wrap"):
        return fu.pad(x, widths, mode)
    if mode in ("constant", "empty") and isinstance(setting, int | float):
        return fu.pad(x, widths, value=numpy.array(setting).astype(x.dtype.type).item())
    settings = (
        None if setting is None else fu.broadcast_to(array_on(setting, x.device), (x.ndim, 2))
    )
    for axis, (before, after) in enumerate(widths):
        rows = fu.moveaxis(x, axis, 0)
        if mode == "symmetric":
            rows = rows[numpy.pad(numpy.arange(len(rows)), (before, after), "symmetric")]
        else:
            first, last = (None, None) if settings is None else settings[axis]
            ends = _margin(rows, before, mode, first), _margin(rows[::-1], after, mode, last)
            rows = fu.concat([ends[0], rows, ends[1][::-1]])
        x = fu.moveaxis(rows, 0, axis)
    return _core.copy(x)
