"""Products of arrays."""

import string
from typing import Any

import fusile as fu

from .. import _core
from .._core import Array
from ._array import ArrayLike, DTypeLike, Out, arrays, asarray, cast, into, promoted, shape_of
from ._creation import array
from ._indexing import diagonal
from ._reductions import sum
from ._selection import has_selection, product
from ._shapes import ravel

__all__ = ["cross", "dot", "einsum", "inner", "kron", "outer", "tensordot", "trace", "vdot"]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def factors(*given: ArrayLike) -> list[Array]:
    return promoted(*arrays(*given))


def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    x, y = factors(a, b)
    both = (shape_of(axes[0]), shape_of(axes[1])) if hasattr(axes, "__len__") else int(axes)
    return cast(fu.tensordot(x, y, axes=both), x.dtype)


def dot(a: ArrayLike, b: ArrayLike, out: Out = None) -> Any:
    if has_selection(a, b):
        return into(out, product(a, b))
    x, y = factors(a, b)
    if x.ndim == 0 or y.ndim == 0:
        return into(out, x * y)
    return into(out, fu.matmul(x, y) if y.ndim <= 2 else tensordot(x, y, (-1, -2)))


def vdot(a: ArrayLike, b: ArrayLike, /) -> Any:
    return dot(ravel(a).conj(), ravel(b))


def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    x, y = factors(a, b)
    return x * y if x.ndim == 0 or y.ndim == 0 else tensordot(x, y, (-1, -1))


def outer(a: ArrayLike, b: ArrayLike, out: Out = None) -> Any:
    x, y = factors(a, b)
    return into(out, ravel(x)[:, None] * ravel(y))


def kron(a: ArrayLike, b: ArrayLike) -> Array:
    given = factors(a, b)
    rank = max(x.ndim for x in given)
    x, y = (array(each, copy=None, ndmin=rank) for each in given)
    evens, odds = tuple(range(0, 2 * rank, 2)), tuple(range(1, 2 * rank, 2))
    blocks = fu.expand_dims(x, odds) * fu.expand_dims(y, evens)
    return _core.copy(blocks.reshape([m * n for m, n in zip(x.shape, y.shape, strict=True)]))


def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = factors(a, b)
    x, y = fu.moveaxis(x, axisa, -1), fu.moveaxis(y, axisb, -1)
    if not {x.shape[-1], y.shape[-1]} <= {2, 3}:
        raise ValueError("incompatible dimensions for cross product (dimension must be 2 or 3)")
    if x.shape[-1] == y.shape[-1] == 2:
        return x[..., 0] * y[..., 1] - x[..., 1] * y[..., 0]
    x, y = (fu.pad(v, [(0, 0)] * (v.ndim - 1) + [(0, 3 - v.shape[-1])]) for v in (x, y))
    return fu.moveaxis(fu.cross(*fu.broadcast_arrays(x, y)), -1, axisc)


def trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike = None,
    out: Out = None,
) -> Any:
    return sum(diagonal(a, offset, axis1, axis2), -1, dtype, out)


def einsum(
    *operands: Any,
    out: Out = None,
    optimize: Any = False,
    dtype: DTypeLike = None,
    order: str = "K",
    casting: str = "safe",
) -> Any:
    """The library always chooses the order of the products."""

    def letters(axes: list[Any]) -> str:
        return "".join("..." if axis is ... else _LETTERS[axis] for axis in axes)

    if isinstance(operands[0], str):
        subscripts, given = operands[0], operands[1:]
    else:
        given, labels = operands[: len(operands) // 2 * 2 : 2], operands[1::2]
        subscripts = ",".join(map(letters, labels))
        subscripts += "->" + letters(operands[-1]) if len(operands) % 2 else ""
    values = [asarray(x, dtype) for x in factors(*given)]
    result = cast(fu.einsum(subscripts, *values), values[0].dtype)
    if len(values) == 1 and result.ndim > 0 and not _sums(subscripts):
        # NumPy's is a view. A write to this one would not reach the operand, so it must fail.
        result = _core.read_only_view("reshape", result, result.shape)
    return into(out, result)


def _sums(subscripts: str) -> bool:
    given, arrow, kept = subscripts.partition("->")
    labels = [letter for letter in given if letter.isalpha()]
    return not set(labels) <= set(kept) if arrow else len(set(labels)) < len(labels)
