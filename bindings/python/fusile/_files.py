"""Arrays in files."""

import os
from collections.abc import Mapping
from typing import TypeAlias

from ._array import Array
from ._core import call, call_any
from ._types import DeviceLike

__all__ = [
    "load", "load_npy", "load_npz", "load_safetensors", "load_safetensors_metadata", "save",
    "save_npy", "save_npz", "save_safetensors",
]  # fmt: skip

_Path: TypeAlias = str | os.PathLike[str]


def load(path: _Path, *, device: DeviceLike = None) -> Array | dict[str, Array]:
    """The array of a .npy, or those of a .npz or a .safetensors."""
    named: dict[str, Array] = call_any("load", path, device=device)
    return named[""] if named.keys() == {""} else named


def save(path: _Path, arrays: Array | Mapping[str, Array]) -> None:
    """The extension says how. A file that is there is replaced only by a complete one."""
    call_any("save", path, dict(arrays) if isinstance(arrays, Mapping) else {"": arrays})


def load_npy(path: _Path, *, device: DeviceLike = None) -> Array:
    return call("load_npy", path, device=device)


def save_npy(path: _Path, array: Array) -> None:
    call_any("save_npy", path, array)


def load_npz(path: _Path, *, device: DeviceLike = None) -> dict[str, Array]:
    return dict(call_any("load_npz", path, device=device))


def save_npz(path: _Path, arrays: Mapping[str, Array], *, compress: bool = False) -> None:
    call_any("save_npz", path, dict(arrays), compress=compress)


def load_safetensors(path: _Path, *, device: DeviceLike = None) -> dict[str, Array]:
    return dict(call_any("load_safetensors", path, device=device))


def load_safetensors_metadata(path: _Path) -> dict[str, str]:
    return dict(call_any("load_safetensors_metadata", path))


def save_safetensors(
    path: _Path, arrays: Mapping[str, Array], metadata: dict[str, str] | None = None
) -> None:
    call_any("save_safetensors", path, dict(arrays), metadata)
