"""Arrays in files. A file is a path, or a file object in binary mode."""

import io
import os
from collections import UserDict
from collections.abc import Mapping, MutableMapping
from typing import IO, Any, NamedTuple, TypeAlias, TypeGuard

from . import _core
from ._core import Array, FileError, FileFormat, call_any
from ._creation import asarray
from ._exchange import as_device
from ._types import DeviceLike, Quantized

__all__ = [
    "Gguf", "load", "load_gguf", "load_gguf_metadata", "load_npy", "load_npz", "load_safetensors",
    "load_safetensors_metadata", "save", "save_npy", "save_npz", "save_safetensors",
]  # fmt: skip

_Path: TypeAlias = str | os.PathLike[str]
_File: TypeAlias = _Path | IO[bytes]


class Gguf(NamedTuple):
    metadata: dict[str, Any]
    tensors: dict[str, Array]  # of the types F32, F16 and BF16
    quantized: dict[str, Quantized]  # of the types Q8_0, Q4_0, Q4_K and Q6_K


class _PartlyLoaded(UserDict[str, Any]):
    """A file's arrays, of which some have a dtype that Fusile lacks.

    Those keep their names, so that a program which copies the file cannot lose them in silence.
    """

    def __getitem__(self, name: str) -> Any:
        member = self.data[name]
        if isinstance(member, FileError):
            raise FileError(*member.args)
        return member


def _is_path(file: _File) -> TypeGuard[_Path]:
    return isinstance(file, str | os.PathLike)


def _file_object(file: _File, method: str) -> _File:
    if isinstance(file, io.TextIOBase):
        raise TypeError("the file is open in text mode; open it with 'rb' or 'wb'")
    if not hasattr(file, method):
        raise TypeError(f"{type(file).__name__} is neither a path nor a file with `{method}`")
    return file


def _checked(path: _Path) -> _Path:
    if "\0" in os.fsdecode(path):
        raise ValueError(f"the path {path!r} holds a null character")
    return path


def _load(file: _File, form: FileFormat | None, device: DeviceLike) -> MutableMapping[str, Array]:
    if _is_path(file):
        members = _core.load_path(_checked(file), form, as_device(device))
    else:
        members = _core.load_object(_file_object(file, "read"), form, as_device(device))
    unreadable = {
        name: FileError(f"a member of a file was not loaded: {reason}")
        for name, reason in members.items()
        if isinstance(reason, str)
    }
    return _PartlyLoaded(members | unreadable) if unreadable else members


def _save_to_object(
    file: _File,
    form: FileFormat,
    arrays: Mapping[str, Array],
    *,
    compress: bool = False,
    metadata: dict[str, str] | None = None,
) -> None:
    named = {name: asarray(array) for name, array in arrays.items()}
    _core.save_object(_file_object(file, "write"), form, named, compress, metadata or {})


def load(path: _File, *, device: DeviceLike = None) -> Array | MutableMapping[str, Array]:
    """The array of a .npy, or those of a .npz, a .safetensors or a .safetensors.index.json.

    A path's extension names the format, and a file object's first bytes do.
    """
    named = _load(path, None, device)
    return named[""] if named.keys() == {""} else named


def save(path: _File, arrays: Array | Mapping[str, Array]) -> None:
    """The extension says how. A file that is there is replaced only by a complete one.

    A file object takes an array as .npy, and several as .npz unless its name ends in .safetensors.
    """
    named = dict(arrays) if isinstance(arrays, Mapping) else {"": arrays}
    if _is_path(path):
        call_any("save", path, named)
    elif str(getattr(path, "name", "")).lower().endswith(".safetensors"):
        _save_to_object(path, FileFormat.safetensors, named)
    else:
        _save_to_object(path, FileFormat.npy if named.keys() == {""} else FileFormat.npz, named)


def load_npy(path: _File, *, device: DeviceLike = None) -> Array:
    """The array of a .npy file."""
    return _load(path, FileFormat.npy, device)[""]


def save_npy(path: _File, array: Array) -> None:
    """Saves a .npy file."""
    if _is_path(path):
        call_any("save_npy", path, array)
    else:
        _save_to_object(path, FileFormat.npy, {"": array})


def load_npz(path: _File, *, device: DeviceLike = None) -> MutableMapping[str, Array]:
    """The arrays of a .npz file, compressed or not."""
    return _load(path, FileFormat.npz, device)


def save_npz(path: _File, arrays: Mapping[str, Array], *, compress: bool = False) -> None:
    """Saves a .npz file."""
    if _is_path(path):
        call_any("save_npz", path, dict(arrays), compress=compress)
    else:
        _save_to_object(path, FileFormat.npz, arrays, compress=compress)


def load_safetensors(path: _File, *, device: DeviceLike = None) -> MutableMapping[str, Array]:
    """The arrays of a safetensors file, or of all the shards that an index names."""
    return _load(path, FileFormat.safetensors, device)


def load_safetensors_metadata(path: _File) -> dict[str, str]:
    """The metadata of a safetensors file."""
    if _is_path(path):
        return dict(call_any("load_safetensors_metadata", path))
    return _core.load_object_metadata(_file_object(path, "read"))


def save_safetensors(
    path: _File, arrays: Mapping[str, Array], metadata: dict[str, str] | None = None
) -> None:
    """Saves a safetensors file."""
    if _is_path(path):
        call_any("save_safetensors", path, dict(arrays), metadata)
    else:
        _save_to_object(path, FileFormat.safetensors, arrays, metadata=metadata)


def load_gguf(path: _Path, *, device: DeviceLike = None) -> Gguf:
    """The metadata and the tensors of a GGUF file. Those that are quantised stay so."""
    metadata, tensors, fields = _core.load_gguf(_checked(path), as_device(device))
    return Gguf(metadata, tensors, {name: Quantized(*each) for name, each in fields.items()})


def load_gguf_metadata(path: _Path) -> dict[str, Any]:
    """The metadata of a GGUF file, whose tensors may be of any type."""
    return _core.load_gguf_metadata(_checked(path))
