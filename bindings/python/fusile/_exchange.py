"""Arrays to and from bytes, NumPy and DLPack."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._core import Array, Device
from ._dtypes import NUMPY_DTYPES, as_dtype
from ._types import DeviceLike, DTypeLike

__all__ = ["from_bytes", "from_dlpack", "to_bytes"]

# DLPack's numbers.
_CPU, _CUDA, _PINNED, _OPENCL, _OTHER, _MANAGED, _WEBGPU = 1, 2, 3, 4, 12, 13, 15
_SHAREABLE = _CPU, _PINNED, _CUDA, _MANAGED
_LEGACY_STREAM, _NO_STREAM = 1, -1
_VERSION = 1, 1


# While `jit` traces: the `memory_id` of each NumPy array whose values it has taken.
taken_from_numpy = ContextVar[set[int] | None]("taken_from_numpy", default=None)


def memory_id(array: NDArray[Any]) -> int:
    """The same for an array and its views."""
    return id(array.base if isinstance(array.base, np.ndarray) else array)


def note_taken(given: object) -> None:
    if (taken := taken_from_numpy.get()) is not None and isinstance(given, np.ndarray):
        taken.add(memory_id(given))


def as_device(given: DeviceLike) -> Device:
    if given is None:
        return _core.default_device()
    return given if isinstance(given, Device) else Device(given)


def from_bytes(
    data: Any, dtype: DTypeLike, shape: Sequence[int], device: DeviceLike = None
) -> Array:
    """A copy of row-major bytes."""
    return _core.upload(np.frombuffer(data, np.uint8), as_dtype(dtype), shape, as_device(device))


def to_bytes(x: Array, /) -> bytes:
    return copy_to_numpy(x).tobytes()


def from_numpy(array: NDArray[Any], device: DeviceLike) -> Array:
    dtype = as_dtype(array.dtype)
    data = np.ascontiguousarray(array, NUMPY_DTYPES[dtype]).reshape(-1).view(np.uint8)
    return _core.upload(data, dtype, array.shape, as_device(device))


def copy_to_numpy(x: Array) -> NDArray[Any]:
    data = np.empty(x.nbytes, np.uint8)
    _core.download(x, data)
    return data.view(NUMPY_DTYPES[x.dtype]).reshape(x.shape)


def to_numpy(x: Array, dtype: Any, copy: bool | None) -> NDArray[Any]:
    own = NUMPY_DTYPES[x.dtype]
    is_converted = dtype is not None and np.dtype(dtype) != own
    can_share = x.device.name == "cpu" and x.size > 0 and not is_converted and not copy
    shared = _core.view_on_host(x) if can_share else None
    if shared is not None:
        array = shared[0].view(own)[..., 0]
        array.flags.writeable = not shared[1]
        return array
    if copy is False and (x.size > 0 or is_converted):
        raise ValueError(f"this {x.dtype} array on {x.device} cannot reach NumPy without a copy")
    array = np.asarray(copy_to_numpy(x), dtype)
    # The caller may count on a write reaching the array, so it must fail rather than be lost.
    array.flags.writeable = not can_share or _core.is_traced(x)
    return array


def with_host_arrays(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls one of NumPy's functions, as it would run if arrays could not override it."""

    def converted(given: Any) -> Any:
        if type(given) in (list, tuple):
            return type(given)(map(converted, given))
        if not isinstance(given, Array):
            return given
        array = to_numpy(given, None, None)
        # A write to a copy must fail rather than be lost.
        array.flags.writeable &= given.device.name == "cpu"
        return array

    # An array in any other container would come back here if the function dispatched again.
    plain = getattr(function, "_implementation", function)
    return plain(*converted(args), **{name: converted(x) for name, x in kwargs.items()})


def dlpack_device(device: Device) -> tuple[int, int]:
    backend, _, number = device.name.partition(":")
    kinds = {"cpu": _CPU, "cuda": _CUDA, "opencl": _OPENCL, "webgpu": _WEBGPU}
    return kinds.get(backend, _OTHER), int(number) if number.isdigit() else 0


def _device_at(place: tuple[int, int]) -> Device:
    kind, number = place
    if kind not in _SHAREABLE:
        raise BufferError(f"memory of DLPack's device type {int(kind)} cannot be shared")
    return Device("cpu" if kind in (_CPU, _PINNED) else f"cuda:{number}")


def to_dlpack(
    x: Array,
    stream: int | None,
    max_version: tuple[int, int] | None,
    place: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    device = _device_at(place or dlpack_device(x.device))
    if device != x.device:
        if copy is False:
            raise BufferError(f"an array on {x.device} cannot reach {device} without a copy")
        x, copy = x.to_device(device), True
    place = dlpack_device(device)
    waiting = None if place[0] == _CPU or stream == _NO_STREAM else stream or _LEGACY_STREAM
    shared = None if copy else _core.export(x, place, waiting)
    if shared is not None:
        memory, is_read_only, strides = shared
        # A capsule from before version 1 cannot say that it is read-only.
        can_describe = not is_read_only or (max_version is not None and max_version[0] >= 1)
        # Most consumers cannot go backwards.
        if can_describe and (copy is False or min(strides, default=0) >= 0):
            return memory.__dlpack__(max_version=max_version)
    if copy is False:
        raise BufferError("this array's memory cannot be shared; allow a copy")
    capsule = _core.export_copy(x, place, waiting).__dlpack__(max_version=max_version)
    _core.mark_copied(capsule)
    return capsule


def _capsule_of(x: Any, source: Device, **requests: object) -> Any:
    stream = None if source.name == "cpu" else _core.stream_of(source) or _LEGACY_STREAM
    try:
        return x.__dlpack__(stream=stream, max_version=_VERSION, **requests)
    except TypeError:  # how a producer says that it is older
        if requests:
            raise BufferError("the producer cannot move its array") from None
        return x.__dlpack__(stream=stream)


def _imported(x: Any, wanted: Device | None, copy: bool | None) -> Array:
    place = x.__dlpack_device__()
    # The producer knows best how to reach the host, and may be on a device that Fusile lacks.
    if wanted is not None and wanted.name == "cpu":
        try:
            capsule = _capsule_of(
                x, wanted, dl_device=(_CPU, 0), copy=False if copy is False else None
            )
        except BufferError:
            if place[0] not in _SHAREABLE:
                raise
        else:
            shared = _core.borrow(capsule, wanted)
            return shared if place[0] in (_CPU, _PINNED) else _core.copy(shared)
    source = _device_at(place)
    return _core.borrow(_capsule_of(x, source), source)


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Array:
    """Shares the memory of `x`, so that each sees the other's writes."""
    wanted = None if device is None else as_device(device)
    note_taken(x)
    if isinstance(x, Array):
        shared = _core.view("reshape", x, x.shape)
    elif isinstance(x, np.ndarray) and (copy or (copy is None and not x.flags.aligned)):
        return from_numpy(x, wanted or "cpu")
    else:
        try:
            shared = _imported(x, wanted, copy)
        except ValueError:
            # NumPy can copy memory that is not aligned.
            if copy is False or x.__dlpack_device__()[0] != _CPU:
                raise
            return from_numpy(np.from_dlpack(x), wanted or "cpu")
    if wanted in (None, shared.device):
        return _core.copy(shared) if copy else shared
    if copy is False:
        raise ValueError(f"from_dlpack: {shared.device} cannot share its memory with {device}")
    return shared.to_device(wanted)
