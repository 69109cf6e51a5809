"""The reductions and scans that take a dtype."""

from ._core import Array, call
from ._types import Axes, DTypeLike

__all__ = ["cumulative_prod", "cumulative_sum", "prod", "sum"]


def in_dtype(dtype: DTypeLike, op: str, x: Array, *arguments: object, **options: object) -> Array:
    if dtype is None:
        return call(op, x, *arguments, **options)
    return call(op, call("astype", x, dtype), *arguments, **options).astype(dtype)


def sum(
    x: Array, /, axis: Axes = None, *, dtype: DTypeLike = None, keepdims: bool = False
) -> Array:
    """The sum. By default, bool and narrow integers widen to 64 bits."""
    return in_dtype(dtype, "sum", x, axis, keepdims=keepdims)


def prod(
    x: Array, /, axis: Axes = None, *, dtype: DTypeLike = None, keepdims: bool = False
) -> Array:
    """The product. By default, bool and narrow integers widen to 64 bits."""
    return in_dtype(dtype, "prod", x, axis, keepdims=keepdims)


def cumulative_sum(
    x: Array, /, axis: int | None = None, *, dtype: DTypeLike = None, include_initial: bool = False
) -> Array:
    """Running sums. Without an axis, `x` is flattened."""
    return in_dtype(dtype, "cumulative_sum", x, axis, include_initial=include_initial)


def cumulative_prod(
    x: Array, /, axis: int | None = None, *, dtype: DTypeLike = None, include_initial: bool = False
) -> Array:
    """Running products. Without an axis, `x` is flattened."""
    return in_dtype(dtype, "cumulative_prod", x, axis, include_initial=include_initial)
