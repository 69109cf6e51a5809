"""Where an invocation is, what its device can do, and printing from it.

Axis 0 is x, along which neighbouring invocations lie.
"""

from .. import _lang
from .._core import Device, DType
from .._exchange import as_device
from .._lang import Capabilities, Coordinate
from .._types import DTypeLike
from ._memory import index_dtype
from ._values import Value, ValueLike, as_traced, value_of

__all__ = [
    "Capabilities", "capabilities", "debug_print", "global_id", "global_size", "group_count",
    "group_id", "group_size", "lane_id", "local_id", "local_index", "subgroup_id", "subgroup_size",
]  # fmt: skip


def _coordinate(which: Coordinate, axis: int, dtype: DType = DType.int32) -> Value:
    return value_of(_lang.coordinate(which, axis, dtype), dtype)


def global_id(axis: int = 0, *, dtype: DTypeLike = DType.int32) -> Value:
    """Among all the invocations of the launch, which raises if the dtype is too narrow."""
    return _coordinate(Coordinate.global_id, axis, index_dtype(dtype))


def global_size(axis: int = 0, *, dtype: DTypeLike = DType.int32) -> Value:
    return _coordinate(Coordinate.global_size, axis, index_dtype(dtype))


def group_id(axis: int = 0) -> Value:
    return _coordinate(Coordinate.group_id, axis)


def group_count(axis: int = 0) -> Value:
    return _coordinate(Coordinate.group_count, axis)


def local_id(axis: int = 0) -> Value:
    """Within the group."""
    return value_of(_lang.local_id(axis))


def local_index() -> Value:
    """The invocation's place in its group over all three axes."""
    return value_of(_lang.local_index())


def group_size(axis: int = 0) -> int:
    return _lang.group_size(axis)


def subgroup_id() -> Value:
    """A subgroup is a run of neighbouring values of `local_index`."""
    return value_of(_lang.subgroup_id())


def lane_id() -> Value:
    return value_of(_lang.lane_id())


def subgroup_size() -> int:
    return _lang.subgroup_size()


def capabilities(device: Device | str | None = None) -> Capabilities:
    """What a kernel may count on. By default, on the device that it is being traced for."""
    return _lang.capabilities() if device is None else _lang.capabilities(as_device(device))


def debug_print(text: str, /, *values: ValueLike) -> None:
    """Prints a line, with `{}` for each value.

    The kernel then runs at once, and its lines come in the order of the invocations.
    """
    _lang.debug_print(text, [as_traced(x) for x in values])
