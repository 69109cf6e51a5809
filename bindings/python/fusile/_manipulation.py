"""Views, and the ops that join and part arrays."""

from collections.abc import Sequence
from operator import index
from typing import Literal

from . import _core
from ._core import Array, Dim, ShapeError, call, view, views
from ._creation import asarray
from ._ops import broadcast_shapes, broadcast_to
from ._types import Ints, Operand, Size, Sizes

__all__ = [
    "broadcast_arrays", "concat", "diff", "expand_dims", "narrow", "pad", "reshape", "unstack",
]  # fmt: skip


class _AxisError(ShapeError, IndexError):
    """Where the standard asks for an IndexError."""


def reshape(x: Array, /, shape: Sizes, *, copy: bool | None = None) -> Array:
    """A view, if strides can describe it."""
    result = view("reshape", x, shape)
    if copy is False and _core.storage_id(result) != _core.storage_id(x):
        raise ValueError(f"reshape: this view of shape {x.shape} needs a copy to become {shape}")
    return _core.copy(result) if copy else result


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """The arrays, broadcast to one shape."""
    shape = broadcast_shapes(*(x.shape for x in arrays))
    # By their text, since comparing Dims may raise.
    kept = [repr(x.shape) == repr(shape) for x in arrays]
    pairs = zip(arrays, kept, strict=True)
    return tuple(asarray(x) if is_kept else broadcast_to(x, shape) for x, is_kept in pairs)


def expand_dims(x: Array, /, axis: Ints = 0) -> Array:
    """A view with further axes of extent 1."""
    try:
        return view("expand_dims", x, axis)
    except ShapeError as error:
        raise _AxisError(*error.args) from None


def narrow(x: Array, /, axis: int, start: Size | Array, length: Size) -> Array:
    """A view of `length` positions from `start`, which may be traced."""
    if isinstance(start, Array) and _core.is_traced(start):
        return _core.window_view(asarray(x), axis, start, length)
    return view("narrow", x, axis, start if isinstance(start, Dim) else index(start), length)


def concat(arrays: Sequence[Array], /, *, axis: int | None = 0) -> Array:
    """The arrays end to end. Without an axis, they are flattened."""
    if axis is None:
        return concat([reshape(x, x.size) for x in arrays])
    return call("concat", arrays, axis)


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    """One array for each position of the axis."""
    pieces = views("unstack", x, axis)
    return tuple(map(_core.copy, pieces) if x.ndim == 1 else pieces)


def pad(
    x: Array,
    /,
    widths: Size | tuple[Size, Size] | Sequence[tuple[Size, Size]],
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
    *,
    value: complex = False,
) -> Array:
    """`widths` has a pair for each axis, or one pair or one number for all."""
    pair = (widths, widths) if isinstance(widths, int | Dim) else widths
    pairs = [pair] if pair and isinstance(pair[0], int | Dim) else pair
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
    """Each element less the one before it, `n` times over."""
    first, last = (
        asarray(end, dtype=x.dtype, device=x.device) if isinstance(end, int | float) else end
        for end in (prepend, append)
    )
    return call("diff", x, axis, n=n, prepend=first, append=last)
