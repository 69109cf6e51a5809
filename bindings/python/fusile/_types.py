"""Names for the annotations."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from numpy.typing import DTypeLike as NumpyDType
from numpy.typing import NDArray

from ._core import Array, Device, Dim, DType


class TracedValue:
    """The base of the kernel language's values, which the elementwise ops take too."""

    __slots__ = ()


Operand: TypeAlias = Array | complex | Dim | NDArray[Any] | TracedValue
Axes: TypeAlias = int | Sequence[int] | None
Ints: TypeAlias = int | Sequence[int]
Size: TypeAlias = int | Dim
Sizes: TypeAlias = Size | Sequence[Size]
DTypeLike: TypeAlias = DType | NumpyDType | None
DeviceLike: TypeAlias = Device | str | None
Channels: TypeAlias = Literal["first", "last"]
Tree: TypeAlias = Any


class Quantized(NamedTuple):
    """A weight whose elements are `level * scale + offset`. It passes through the transforms."""

    levels: Array  # 8-bit, as (inputs, outputs); or eight of 4 bits in each 32-bit word
    scales: Array  # (blocks, outputs)
    offsets: Array | None = None
