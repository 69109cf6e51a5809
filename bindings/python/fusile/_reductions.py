"""Reductions and scans."""

from typing import Protocol

from ._array import Array
from ._core import call
from ._types import Axes, DTypeLike
from ._wrapping import named

__all__ = [
    "all", "any", "argmax", "argmin", "count_nonzero", "cumulative_prod", "cumulative_sum",
    "log_softmax", "logsumexp", "max", "mean", "min", "prod", "ptp", "softmax", "std", "sum", "var",
    "vector_norm",
]  # fmt: skip


class _Reduction(Protocol):
    def __call__(self, x: Array, /, axis: Axes = None, *, keepdims: bool = False) -> Array: ...


def _reduction(op: str) -> _Reduction:
    def function(x: Array, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return call(op, x, axis, keepdims=keepdims)

    return named(op, function)


def in_dtype(dtype: DTypeLike, op: str, x: Array, *arguments: object, **options: object) -> Array:
    if dtype is None:
        return call(op, x, *arguments, **options)
    return call(op, call("astype", x, dtype), *arguments, **options).astype(dtype)


all = _reduction("all")
any = _reduction("any")
argmax = _reduction("argmax")
argmin = _reduction("argmin")
count_nonzero = _reduction("count_nonzero")
logsumexp = _reduction("logsumexp")
max = _reduction("max")
mean = _reduction("mean")
min = _reduction("min")
ptp = _reduction("ptp")


def sum(
    x: Array, /, axis: Axes = None, *, dtype: DTypeLike = None, keepdims: bool = False
) -> Array:
    return in_dtype(dtype, "sum", x, axis, keepdims=keepdims)


def prod(
    x: Array, /, axis: Axes = None, *, dtype: DTypeLike = None, keepdims: bool = False
) -> Array:
    return in_dtype(dtype, "prod", x, axis, keepdims=keepdims)


def var(
    x: Array, /, axis: Axes = None, *, correction: float = 0.0, keepdims: bool = False
) -> Array:
    return call("var", x, axis, correction=correction, keepdims=keepdims)


def std(
    x: Array, /, axis: Axes = None, *, correction: float = 0.0, keepdims: bool = False
) -> Array:
    return call("std", x, axis, correction=correction, keepdims=keepdims)


def vector_norm(x: Array, /, axis: Axes = None, *, keepdims: bool = False, ord: float = 2) -> Array:
    return call("vector_norm", x, axis, keepdims=keepdims, ord=ord)


def softmax(x: Array, /, axis: Axes = -1) -> Array:
    return call("softmax", x, axis)


def log_softmax(x: Array, /, axis: Axes = -1) -> Array:
    return call("log_softmax", x, axis)


def cumulative_sum(
    x: Array, /, axis: int | None = None, *, dtype: DTypeLike = None, include_initial: bool = False
) -> Array:
    return in_dtype(dtype, "cumulative_sum", x, axis, include_initial=include_initial)


def cumulative_prod(
    x: Array, /, axis: int | None = None, *, dtype: DTypeLike = None, include_initial: bool = False
) -> Array:
    return in_dtype(dtype, "cumulative_prod", x, axis, include_initial=include_initial)
