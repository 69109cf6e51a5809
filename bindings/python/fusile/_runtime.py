"""Evaluation, devices and settings."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypedDict, Unpack

from . import _core, tree
from ._core import (
    Array,
    CollectiveError,
    Device,
    DeviceError,
    FileError,
    ShapeError,
    Stats,
    call_any,
    default_device,
    default_float,
    devices,
    reset_stats,
    stats,
)
from ._dtypes import as_dtype
from ._exchange import as_device
from ._types import DeviceLike, DTypeLike, Tree

__all__ = [
    "CollectiveError", "Device", "DeviceError", "FileError", "ShapeError", "Stats", "async_eval",
    "default_device", "default_float", "defaults", "devices", "eval",
    "options", "reset_stats", "set_default_device", "set_options", "stats",
]  # fmt: skip


class _Options(TypedDict, total=False):
    fuse: bool
    deterministic: bool
    vendor_libraries: bool
    tf32: bool
    fast_math: bool
    flush_subnormals: bool
    search_schedules: bool
    threads: int
    memory_limit: int


def arrays_among(trees: Tree) -> list[Array]:
    return [leaf for leaf in tree.leaves(trees) if isinstance(leaf, Array)]


def eval(*arrays: Tree) -> None:
    """Computes and stores the arrays, or those of the trees, and waits for them."""
    call_any("eval", arrays_among(arrays))


def async_eval(*arrays: Tree) -> None:
    """Only starts the work."""
    call_any("async_eval", arrays_among(arrays))


def set_default_device(device: Device | str) -> None:
    _core.set_default_device(as_device(device))


def set_options(**changes: Unpack[_Options]) -> None:
    """For the whole process, apart from what an `options` names."""
    call_any("set_options", **changes)


def _settings_now() -> _core.Settings:
    return _core.settings.get(_core.Settings())


@contextmanager
def _under(settings: _core.Settings) -> Iterator[None]:
    token = _core.settings.set(settings)
    try:
        yield
    finally:
        _core.settings.reset(token)


def defaults(
    *, device: DeviceLike = None, float_dtype: DTypeLike = None
) -> AbstractContextManager[None]:
    """`with fusile.defaults(device="cuda", float_dtype=fusile.float64):`"""
    chosen = None if device is None else as_device(device)
    dtype = None if float_dtype is None else as_dtype(float_dtype)
    return _under(_settings_now().with_defaults(chosen, dtype))


def options(**changes: Unpack[_Options]) -> AbstractContextManager[None]:
    """`with fusile.options(fuse=False):`. Those not named stay as they are."""
    chosen = _settings_now().option_changes()
    for name, value in changes.items():
        if name not in _Options.__annotations__:
            known = ", ".join(_Options.__annotations__)
            raise TypeError(f"options: there is no option '{name}'; it has {known}")
        setattr(chosen, name, value)
    return _under(_settings_now().with_options(chosen))
