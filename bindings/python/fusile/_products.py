"""The products whose parameters the array API arranges in its own way."""

from collections.abc import Sequence

from ._core import Array, call
from ._reductions import in_dtype
from ._types import DTypeLike

__all__ = ["tensordot", "trace"]


def tensordot(
    x1: Array, x2: Array, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> Array:
    """Sums products over the last `axes` of `x1` and the first of `x2`, or over those named."""
    return call("tensordot", x1, x2, *(axes if isinstance(axes, Sequence) else [axes]))


def trace(
    x: Array, /, *, offset: int = 0, axis1: int = -2, axis2: int = -1, dtype: DTypeLike = None
) -> Array:
    """The sum of a diagonal."""
    return in_dtype(dtype, "trace", x, offset, axis1, axis2)
