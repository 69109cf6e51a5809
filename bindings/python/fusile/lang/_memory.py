"""A kernel's memory: its arrays, shared and local arrays, atomics and asynchronous copies."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NoReturn, Self, TypeAlias, TypeVar

from .. import _lang
from .._core import DType
from .._lang import Measure, Traced
from .._types import DTypeLike, Ints
from ._values import (
    Value,
    ValueLike,
    Vec,
    as_traced,
    as_value,
    is_integer,
    made_of,
    parts_of,
    real_dtype,
    value_of,
)

__all__ = [
    "In", "InOut", "Local", "Out", "Shared", "atomic_add", "atomic_and", "atomic_compare_exchange",
    "atomic_exchange", "atomic_load", "atomic_max", "atomic_min", "atomic_or", "atomic_store",
    "atomic_sub", "atomic_xor", "commit_copies", "copy_async", "wait_for_copies",
]  # fmt: skip

_Element = TypeVar("_Element", bound=Value | Vec)
_Index: TypeAlias = "ValueLike | tuple[ValueLike, ...]"


def as_index(x: object) -> Traced:
    is_long = isinstance(x, int) and not -(2**31) <= x < 2**31
    index = as_value(x, DType.int64 if is_long else None)
    if not is_integer(index):
        raise TypeError(f"an index is an integer, and not {index.dtype}; convert it with astype")
    return as_traced(index)


class _ByAxis:
    """Like a tuple, but only what a kernel asks for becomes an argument of its launch."""

    def __init__(self, array: Elements[Any], what: Measure) -> None:
        self._array, self._what = array, what

    def __getitem__(self, axis: int) -> Value:
        return self._array._measure(self._what, axis)

    def __len__(self) -> int:
        return self._array.ndim

    def __iter__(self) -> Iterator[Value]:
        return (self[axis] for axis in range(len(self)))


class Elements(Generic[_Element]):
    """In row-major order. `x[i]` counts through all of them, and `x[i, j]` takes coordinates.

    A negative index is out of bounds. If the elements are vectors, indices and sizes count those.
    """

    def __init__(self, memory: _lang.Memory, dtype: DType, width: int | None) -> None:
        self._memory, self._width, self._size_dtype = memory, width, DType.int32
        self.dtype = dtype

    @property
    def ndim(self) -> int:
        return self._memory.ndim

    @property
    def size(self) -> Value:
        return self._measure(Measure.size, 0)

    @property
    def shape(self) -> _ByAxis:
        return _ByAxis(self, Measure.extent)

    @property
    def strides(self) -> _ByAxis:
        """In elements."""
        return _ByAxis(self, Measure.stride)

    def indexed_by(self, dtype: DTypeLike, /) -> Self:
        """The same array, whose size, shape and strides have this dtype in place of int32."""
        same = copy.copy(self)
        same._size_dtype = index_dtype(dtype)
        return same

    def __getitem__(self, index: _Index) -> _Element:
        kind: Any = Value if self._width is None else Vec
        element: _Element = made_of(kind, self._locate(index).load(), self.dtype)
        return element

    def __setitem__(self, index: _Index, value: Vec | ValueLike) -> None:
        self._require_writable()
        parts = parts_of(value, self.dtype, self._width)
        self._locate(index).store(parts)

    def __iter__(self) -> NoReturn:
        raise TypeError("a kernel's array cannot be iterated over; index it in a fu.lang.loop")

    def _measure(self, what: Measure, axis: int) -> Value:
        return value_of(self._memory.measure(what, axis, self._size_dtype), self._size_dtype)

    def _locate(self, index: _Index) -> _lang.Location:
        indices = index if isinstance(index, tuple) else (index,)
        if not indices:
            raise TypeError("an index needs a coordinate; the element of shape () is x[0]")
        return self._memory.locate([as_index(x) for x in indices], not isinstance(index, tuple))

    def _require_writable(self) -> None:
        if isinstance(self, In):
            raise TypeError("an In is only read; annotate the parameter as InOut or Out")


class In(Elements[_Element]):
    """An array that the kernel reads."""


class InOut(Elements[_Element]):
    """An array that the kernel changes."""


class Out(Elements[_Element]):
    """An array that the kernel fills. Its old values are gone, and what is left is unspecified."""


class _Declared(Elements[_Element]):
    def __init__(self, shape: Ints, dtype: DTypeLike, *, width: int | None = None) -> None:
        """With a width, its elements are vectors."""
        extents = list(shape) if isinstance(shape, Sequence) else [shape]
        if not all(isinstance(n, int) for n in extents):
            raise TypeError(f"{type(self).__name__}: its shape is made of Python's integers")
        dtype = real_dtype(dtype)
        memory = _lang.declare_array(isinstance(self, Shared), dtype, width or 1, extents)
        super().__init__(memory, dtype, width)


class Shared(_Declared[Any]):
    """An array that a group's invocations share. It starts with nothing in it."""


class Local(_Declared[Any]):
    """An invocation's own array, for traced indices. It starts as zeros."""


def index_dtype(given: DTypeLike) -> DType:
    dtype = real_dtype(given)
    if "int" not in dtype.name:
        raise TypeError(f"ids and sizes are integers, and not {dtype}")
    return dtype


def scalar_memory(array: Elements[Any], op: str) -> _lang.Memory:
    if array._width is not None:
        raise TypeError(f"{op} takes an array of scalars, and not of vectors")
    return array._memory


def _atomic(op: str, array: Elements[Any], index: _Index, *operands: ValueLike) -> Value:
    scalar_memory(array, "an atomic")
    array._require_writable()
    values = [as_traced(x, array.dtype) for x in operands]
    return value_of(array._locate(index).atomic(op, values), array.dtype)


def _atomic_update(op: str) -> Callable[[Elements[Any], _Index, ValueLike], Value]:
    def update(array: Elements[Any], index: _Index, value: ValueLike, /) -> Value:
        """Changes `array[index]` in one step, and gives its old value. It orders nothing else."""
        return _atomic(op, array, index, value)

    return update


atomic_add = _atomic_update("add")
atomic_sub = _atomic_update("subtract")
atomic_min = _atomic_update("minimum")
atomic_max = _atomic_update("maximum")
atomic_and = _atomic_update("bit_and")
atomic_or = _atomic_update("bit_or")
atomic_xor = _atomic_update("bit_xor")
atomic_exchange = _atomic_update("cast")


def atomic_compare_exchange(
    array: Elements[Any], index: _Index, expected: ValueLike, desired: ValueLike, /
) -> Value:
    """Writes `desired` if the element is `expected`, and gives its old value."""
    return _atomic("select", array, index, expected, desired)


def atomic_load(array: Elements[Any], index: _Index, /) -> Value:
    return atomic_or(array, index, 0)


def atomic_store(array: Elements[Any], index: _Index, value: ValueLike, /) -> None:
    atomic_exchange(array, index, value)


def copy_async(
    to: Shared, to_position: ValueLike, source: In[Any], from_position: ValueLike, count: int, /
) -> None:
    """Starts to copy `count` neighbours. Both positions must be multiples of that power of two."""
    if not (isinstance(to, Shared) and isinstance(source, In) and to.dtype is source.dtype):
        raise TypeError("copy_async copies to a Shared from an In of the same dtype")
    there, here = scalar_memory(to, "copy_async"), scalar_memory(source, "copy_async")
    _lang.copy_async(there, as_index(to_position), here, as_index(from_position), count)


def commit_copies() -> None:
    """Ends a batch of this invocation's copies."""
    _lang.commit_copies()


def wait_for_copies(batches_left: int = 0) -> None:
    """Waits until only the latest batches can be under way. A barrier then shows the rest."""
    _lang.wait_for_copies(batches_left)
