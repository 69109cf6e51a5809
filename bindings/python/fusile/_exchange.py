"""Arrays to and from bytes, NumPy and DLPack."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._core import Device, call
from ._dtypes import NUMPY_DTYPES, as_dtype
from ._types import DeviceLike, DTypeLike

if TYPE_CHECKING:
    from ._array import Array

__all__ = ["from_bytes", "from_dlpack", "to_bytes"]

# DLPack's numbers.
_CPU, _CUDA, _PINNED, _OPENCL, _OTHER, _MANAGED, _WEBGPU = 1, 2, 3, 4, 12, 13, 15
_LEGACY_STREAM, _NO_STREAM = 1, -1
_VERSION = 1, 1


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
    return to_numpy(x).tobytes()


def from_numpy(array: NDArray[Any], device: DeviceLike) -> Array:
    dtype = as_dtype(array.dtype)
    data = np.ascontiguousarray(array, NUMPY_DTYPES[dtype]).reshape(-1).view(np.uint8)
    return _core.upload(data, dtype, array.shape, as_device(device))


def to_numpy(x: Array, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
    data = None if copy else _core.view_on_host(x)
    if data is None:
        if copy is False and x.size > 0:
            raise ValueError(f"an array on {x.device} cannot reach NumPy without a copy")
        data = np.empty(x.nbytes, np.uint8)
        _core.download(x, data)
    array = data.view(NUMPY_DTYPES[x.dtype]).reshape(x.shape)
    return np.asarray(array, dtype, copy=False if copy is False else None)


def dlpack_device(device: Device) -> tuple[int, int]:
    backend, _, number = device.name.partition(":")
    kinds = {"cpu": _CPU, "cuda": _CUDA, "opencl": _OPENCL, "webgpu": _WEBGPU}
    return kinds.get(backend, _OTHER), int(number) if number.isdigit() else 0


def _device_at(place: tuple[int, int]) -> Device:
    kind, number = place
    if kind not in (_CPU, _PINNED, _CUDA, _MANAGED):
        raise BufferError(f"memory of DLPack's device type {int(kind)} cannot be shared")
    return Device("cpu" if kind in (_CPU, _PINNED) else f"cuda:{number}")


def _in_own_buffer(x: Array) -> Array:
    copied = call("where", call("ones", (), bool, device=x.device), x, x)
    _core.call_any("eval", [copied])
    return copied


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
    elif copy:
        x = _in_own_buffer(x)
    place = dlpack_device(device)
    waiting = None if place[0] == _CPU or stream == _NO_STREAM else stream or _LEGACY_STREAM
    # Before version 1, a capsule cannot say that it is read-only.
    is_marked = not copy and max_version is not None and max_version[0] >= 1
    export = _core.export_read_only if is_marked else _core.export_writable
    return export(x, place, waiting).__dlpack__(max_version=max_version)


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Array:
    """Shares the memory of `x`, which must not change while anything is pending that reads it."""
    if isinstance(x, _core.Handle):
        shared = x._tensor
    else:
        source = _device_at(x.__dlpack_device__())
        stream = None if source.name == "cpu" else _core.stream_of(source) or _LEGACY_STREAM
        try:
            capsule = x.__dlpack__(stream=stream, max_version=_VERSION)
        except TypeError:  # how a producer says that it is older
            capsule = x.__dlpack__(stream=stream)
        shared = _core.borrow(capsule, source)
    if device is None or as_device(device) == shared.device:
        return _in_own_buffer(shared) if copy else shared
    if copy is False:
        raise ValueError(f"from_dlpack: {shared.device} cannot share its memory with {device}")
    return shared.to_device(device)
