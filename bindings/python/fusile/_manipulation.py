"""Views, and the ops that join and part arrays."""

from collections.abc import Sequence
from typing import Literal

from ._array import Array
from ._core import ShapeError, call, call_any, call_many
from ._creation import asarray
from ._types import Axes, Ints, Operand
from ._wrapping import unary

__all__ = [
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "chunk", "concat", "diagonal", "diff",
    "expand_dims", "flip", "matrix_transpose", "moveaxis", "narrow", "pad", "permute_dims",
    "repeat", "reshape", "roll", "sliding_window_view", "split", "squeeze", "stack", "swapaxes",
    "tile", "transpose", "unstack",
]  # fmt: skip

transpose = unary("transpose")
matrix_transpose = unary("matrix_transpose")


class _AxisError(ShapeError, IndexError):
    """Where the standard asks for an IndexError."""


def reshape(x: Array, /, shape: Ints, *, copy: bool | None = None) -> Array:
    return call("reshape", x, shape)


def permute_dims(x: Array, /, axes: Sequence[int]) -> Array:
    return call("permute_dims", x, axes)


def swapaxes(x: Array, axis1: int, axis2: int, /) -> Array:
    return call("swapaxes", x, axis1, axis2)


def moveaxis(x: Array, source: Ints, destination: Ints, /) -> Array:
    return call("moveaxis", x, source, destination)


def broadcast_to(x: Array, /, shape: Ints) -> Array:
    return call("broadcast_to", x, shape)


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    return tuple(call_many("broadcast_arrays", arrays))


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    return tuple(call_any("broadcast_shapes", shapes))


def expand_dims(x: Array, /, axis: Ints = 0) -> Array:
    try:
        return call("expand_dims", x, axis)
    except ShapeError as error:
        raise _AxisError(*error.args) from None


def squeeze(x: Array, /, axis: Axes = None) -> Array:
    return call("squeeze", x, axis)


def flip(x: Array, /, *, axis: Axes = None) -> Array:
    return call("flip", x, axis)


def roll(x: Array, /, shift: Ints, *, axis: Axes = None) -> Array:
    return call("roll", x, shift, axis)


def tile(x: Array, repetitions: Ints, /) -> Array:
    return call("tile", x, repetitions)


def repeat(x: Array, repeats: int | Array, /, *, axis: int | None = None) -> Array:
    return call("repeat", x, repeats, axis)


def narrow(x: Array, /, axis: int, start: int, length: int) -> Array:
    return call("narrow", x, axis, start, length)


def diagonal(x: Array, /, offset: int = 0, axis1: int = -2, axis2: int = -1) -> Array:
    return call("diagonal", x, offset, axis1, axis2)


def sliding_window_view(x: Array, /, size: int, axis: int = -1) -> Array:
    return call("sliding_window_view", x, size, axis)


def concat(arrays: Sequence[Array], /, *, axis: int | None = 0) -> Array:
    if axis is None:
        return concat([reshape(x, x.size) for x in arrays])
    return call("concat", arrays, axis)


def stack(arrays: Sequence[Array], /, *, axis: int = 0) -> Array:
    return call("stack", arrays, axis)


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(call_many("unstack", x, axis))


def split(x: Array, pieces_or_positions: Ints, /, axis: int = 0) -> list[Array]:
    return call_many("split", x, pieces_or_positions, axis)


def chunk(x: Array, /, pieces: int, axis: int = 0) -> list[Array]:
    return call_many("chunk", x, pieces, axis)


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
