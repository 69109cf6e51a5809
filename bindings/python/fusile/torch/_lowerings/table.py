"""The table of lowerings, and what they share.

A lowering takes a `Result`, and then every argument of its op's schema, in order. What it returns
is cast to the dtype that PyTorch gives. It declines by raising NotImplementedError.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import torch

import fusile as fu
from fusile import Array

from ..._core import DType
from ..._types import Size
from .._types import Sizes, dtype_of

aten = torch.ops.aten
prims = torch.ops.prims

Lowering: TypeAlias = Callable[..., Any]
Ints: TypeAlias = Sequence[int]
_Lowering = TypeVar("_Lowering", bound=Lowering)

LOWERINGS: dict[Any, Lowering] = {}


class Result(NamedTuple):
    """What PyTorch has inferred about a call."""

    example: Any
    operands: Sequence[Any]  # with examples in place of tensors
    sizes: Sizes
    key: Any  # for a random op

    @property
    def first(self) -> torch.Tensor:
        return self.example if isinstance(self.example, torch.Tensor) else self.example[0]

    @property
    def dtype(self) -> DType:
        return dtype_of(self.first.dtype)

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.sizes.shape(self.first.shape)


def _overloads(op: Any) -> list[Any]:
    if not hasattr(op, "overloads"):
        return [op]
    # Some names also stand for TorchScript's ops on numbers and lists.
    known = [getattr(op, name) for name in op.overloads()]
    return [
        each
        for each in known
        if torch._C._dispatch_has_kernel(each.name()) and not each._schema.is_mutable
    ]


def lowers(*ops: Any) -> Callable[[_Lowering], _Lowering]:
    """An op without an overload stands for all those that change no operand."""

    def enter(lowering: _Lowering) -> _Lowering:
        LOWERINGS.update({overload: lowering for op in ops for overload in _overloads(op)})
        return lowering

    return enter


def require(condition: object, lack: str) -> None:
    if not condition:
        raise NotImplementedError(lack)


def is_float(dtype: DType) -> bool:
    return fu.isdtype(dtype, "real floating")


def is_complex(dtype: DType) -> bool:
    return fu.isdtype(dtype, "complex floating")


def number_as(number: Any, dtype: DType) -> Any:
    """PyTorch truncates a number that is of a higher kind than the tensor."""
    if dtype is fu.bool:
        return bool(number)
    return int(number) if fu.isdtype(dtype, "integral") else number


def cast(x: Any, dtype: DType) -> Array:
    """Of an array, a number or a size."""
    if isinstance(x, fu.Dim):
        return fu.asarray(x, dtype=dtype)
    if not isinstance(x, Array):
        return fu.full((), number_as(x, dtype), dtype=dtype)
    values: Array = x
    if is_complex(x.dtype) and not is_complex(dtype):
        values = x != 0 if dtype is fu.bool else fu.real(x)
    return values if values.dtype is dtype else values.astype(dtype)


def widened(dtype: DType) -> DType:
    """PyTorch computes narrower floats in float32."""
    return fu.float32 if fu.isdtype(dtype, "real floating") and dtype.itemsize < 4 else dtype


def wide(x: Array) -> Array:
    return cast(x, widened(x.dtype))


def is_same(a: Size, b: Size) -> bool:
    """Whether two sizes are known to be equal. Comparing them may raise."""
    return str(a) == str(b)


def flat(x: Array) -> Array:
    return fu.reshape(x, x.size)


def with_axis(x: Array) -> Array:
    return fu.reshape(x, (1,)) if x.ndim == 0 else x


def along(axis: int, ndim: int, subscript: object) -> tuple[object, ...]:
    return (slice(None),) * (axis % ndim) + (subscript,)


def positions(x: Array, axis: int) -> Array:
    """Each element's position along an axis, in a shape that broadcasts."""
    return fu.reshape(fu.arange(x.shape[axis]), (-1,) + (1,) * (x.ndim - 1 - axis % x.ndim))


def gradient(function: Callable[[Array], Array], x: Array, cotangent: Array) -> Array:
    """What only the function's result needs is never computed."""
    y, pull_back = fu.vjp(function, x)
    slope: Array = pull_back(cast(cotangent, y.dtype))[0]
    return slope
