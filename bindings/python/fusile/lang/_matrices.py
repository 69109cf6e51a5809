"""Matrices of 16 x 16 that a subgroup holds and multiplies together: `sums + left @ right`.

On CUDA, 16-bit floats use the tensor cores. Every invocation of the group must reach each call.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

from .. import _lang
from .._core import DType
from .._lang import MatrixUse, matrix_side
from .._types import DTypeLike
from ._memory import Elements, as_index, scalar_memory
from ._values import Parts, Value, ValueLike, as_traced, as_value, made_of, value_of

__all__ = ["LeftMatrix", "RightMatrix", "SumMatrix", "matrix_side"]


def _place(
    array: Elements[Any], first: ValueLike, stride: ValueLike, column_major: bool
) -> _lang.MatrixPlace:
    memory = scalar_memory(array, "a matrix")
    return _lang.MatrixPlace(memory, as_index(first), as_index(stride), column_major)


def _numeric(dtype: DType) -> DType:
    if dtype is DType.bool:
        raise TypeError("a matrix holds integers or floats, and not bool")
    return dtype


class _Matrix(Parts):
    __slots__ = ()
    _use: ClassVar[MatrixUse]

    def __init__(
        self,
        array: Elements[Any],
        first: ValueLike,
        stride: ValueLike,
        *,
        column_major: bool = False,
    ) -> None:
        """Loads it. Its lines start at `first` and are `stride` elements apart.

        Both are the same in all the lanes, and multiples of 8.
        """
        self.dtype = _numeric(array.dtype)
        self._parts = _lang.load_matrix(self._use, _place(array, first, stride, column_major))

    @classmethod
    def full(cls, value: ValueLike, dtype: DTypeLike = None) -> Self:
        each = Value(value, dtype)
        dtype = _numeric(each.dtype)
        return made_of(cls, _lang.filled_matrix(cls._use, as_traced(each)), dtype)


class RightMatrix(_Matrix):
    """The second operand of a product."""

    __slots__ = ()
    _use = MatrixUse.right


class LeftMatrix(_Matrix):
    """The first operand of a product."""

    __slots__ = ()
    _use = MatrixUse.left

    def __matmul__(self, right: RightMatrix) -> _Product:
        if not isinstance(right, RightMatrix) or right.dtype is not self.dtype:
            raise TypeError(f"a {self!r} takes a RightMatrix of its dtype, and not a {right!r}")
        return _Product(self, right)


class _Product(NamedTuple):
    """It is computed when it is added to a `SumMatrix`."""

    left: LeftMatrix
    right: RightMatrix


class SumMatrix(_Matrix):
    """What products are added to. Their operands are converted to its dtype first."""

    __slots__ = ()
    _use = MatrixUse.sum

    def __add__(self, product: _Product) -> SumMatrix:
        if not isinstance(product, _Product):
            raise TypeError("only `left @ right` is added to a SumMatrix; for the rest, use map")
        left, right = product
        if left.dtype in (DType.float16, DType.bfloat16) and self.dtype is not DType.float32:
            raise TypeError("products of 16-bit floats add up in a SumMatrix of float32")
        parts = _lang.add_product(self._parts, left._parts, right._parts, left.dtype)
        return made_of(SumMatrix, parts, self.dtype)

    def map(self, function: Callable[[Value], ValueLike], /) -> SumMatrix:
        """A function of each element."""
        mapped = [as_value(function(value_of(x, self.dtype))) for x in self._parts]
        dtype = _numeric(mapped[0].dtype)
        return made_of(SumMatrix, [as_traced(x, dtype) for x in mapped], dtype)

    def store(
        self,
        array: Elements[Any],
        first: ValueLike,
        stride: ValueLike,
        *,
        column_major: bool = False,
    ) -> None:
        array._require_writable()
        if array.dtype is not self.dtype:
            raise TypeError(
                f"a {self!r} is stored to {array.dtype}; convert it with map and astype"
            )
        _lang.store_matrix(self._parts, _place(array, first, stride, column_major))
