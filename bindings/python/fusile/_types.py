"""Names for the annotations."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from numpy.typing import DTypeLike as NumpyDType
from numpy.typing import NDArray

from ._core import Array, Device, Dim, DType

Operand: TypeAlias = Array | complex | Dim | NDArray[Any]
Axes: TypeAlias = int | Sequence[int] | None
Ints: TypeAlias = int | Sequence[int]
Size: TypeAlias = int | Dim
Sizes: TypeAlias = Size | Sequence[Size]
DTypeLike: TypeAlias = DType | NumpyDType | None
DeviceLike: TypeAlias = Device | str | None
Channels: TypeAlias = Literal["first", "last"]
Tree: TypeAlias = Any
