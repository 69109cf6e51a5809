"""Views, and the ops that join and part arrays."""

from collections.abc import Sequence
from typing import Literal

from . import _core
from ._array import Array
from ._core import ShapeError, call, call_any, read_only_view, view, views
from ._creation import asarray
from ._types import Axes, Ints, Operand

__all__ = [
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "chunk", "concat", "diagonal", "diff",
    "expand_dims", "flip", "matrix_transpose", "moveaxis", "narrow", "pad", "permute_dims",
    "repeat", "reshape", "roll", "sliding_window_view", "split", "squeeze", "stack", "swapaxes",
    "tile", "transpose", "unstack",
]  # fmt: skip


class _AxisError(ShapeError, IndexError):
    """Where the standard asks for an IndexError."""


def transpose(x: Array, /) -> Array:
    return view("transpose", x)


def matrix_transpose(x: Array, /) -> Array:
    return view("matrix_transpose", x)


def reshape(x: Array, /, shape: Ints, *, copy: bool | None = None) -> Array:
    """A view, if strides can describe it."""
    result = view("reshape", x, shape)
    if copy is False and _core.storage_id(result) != _core.storage_id(x):
        raise ValueError(f"reshape: this view of shape {x.shape} needs a copy to become {shape}")
    return _core.copy(result) if copy else result


def permute_dims(x: Array, /, axes: Sequence[int]) -> Array:
    return view("permute_dims", x, axes)


def swapaxes(x: Array, axis1: int, axis2: int, /) -> Array:
    return view("swapaxes", x, axis1, axis2)


def moveaxis(x: Array, source: Ints, destination: Ints, /) -> Array:
    return view("moveaxis", x, source, destination)


def broadcast_to(x: Array, /, shape: Ints) -> Array:
    return read_only_view("broadcast_to", x, shape)


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return tuple(asarray(x) if x.shape == shape else broadcast_to(x, shape) for x in arrays)


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    return tuple(call_any("broadcast_shapes", shapes))


def expand_dims(x: Array, /, axis: Ints = 0) -> Array:
    try:
        return view("expand_dims", x, axis)
    except ShapeError as error:
        raise _AxisError(*error.args) from None


def squeeze(x: Array, /, axis: Axes = None) -> Array:
    return view("squeeze", x, axis)


def flip(x: Array, /, *, axis: Axes = None) -> Array:
    return view("flip", x, axis)


def roll(x: Array, /, shift: Ints, *, axis: Axes = None) -> Array:
    return call("roll", x, shift, axis)


def tile(x: Array, repetitions: Ints, /) -> Array:
    return call("tile", x, repetitions)


def repeat(x: Array, repeats: int | Array, /, *, axis: int | None = None) -> Array:
    return call("repeat", x, repeats, axis)


def narrow(x: Array, /, axis: int, start: int, length: int) -> Array:
    return view("narrow", x, axis, start, length)


def diagonal(x: Array, /, offset: int = 0, axis1: int = -2, axis2: int = -1) -> Array:
    return read_only_view("diagonal", x, offset, axis1, axis2)


def sliding_window_view(x: Array, /, size: int, axis: int = -1) -> Array:
    return read_only_view("sliding_window_view", x, size, axis)


def concat(arrays: Sequence[Array], /, *, axis: int | None = 0) -> Array:
    if axis is None:
        return concat([reshape(x, x.size) for x in arrays])
    return call("concat", arrays, axis)


def stack(arrays: Sequence[Array], /, *, axis: int = 0) -> Array:
    return call("stack", arrays, axis)


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    pieces = views("unstack", x, axis)
    return tuple(map(_core.copy, pieces) if x.ndim == 1 else pieces)


def split(x: Array, pieces_or_positions: Ints, /, axis: int = 0) -> list[Array]:
    return views("split", x, pieces_or_positions, axis)


def chunk(x: Array, /, pieces: int, axis: int = 0) -> list[Array]:
    return views("chunk", x, pieces, axis)


def pad(
    x: Array,
    /,
    widths: int | tuple[int, int] | Sequence[tuple[int, int]],
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
    *,
    value: complex = False,
) -> Array:
    """`widths` has a pair for each axis, or one pair or one number for all."""
    pair = (widths, widths) if isinstance(widths, int) else widths
    pairs = [pair] if pair and isinstance(pair[0], int) else pair
    return call("pad", x, pairs, mode=mode, value=value)


def diff(
    x: Array,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Array:
    first, last = (
        asarray(end, dtype=x.dtype, device=x.device) if isinstance(end, int | float) else end
        for end in (prepend, append)
    )
    return call("diff", x, axis, n=n, prepend=first, append=last)
