"""Files, text and settings, which are NumPy's own. Arrays are copied to and from the host."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy

from ._array import asarray, on_host, refuse

__all__ = [
    "array2string", "array_repr", "array_str", "errstate", "frombuffer", "fromfile", "fromiter",
    "fromstring", "genfromtxt", "load", "loadtxt", "save", "savetxt", "savez", "savez_compressed",
    "seterr",
]  # fmt: skip

_Function = Callable[..., Any]


def _writing(function: _Function) -> _Function:
    @functools.wraps(function)
    def write(*args: Any, **kwargs: Any) -> Any:
        return function(*on_host(args), **on_host(kwargs))

    return write


def _reading(function: _Function) -> _Function:
    @functools.wraps(function)
    def read(*args: Any, **kwargs: Any) -> Any:
        found = function(*args, **kwargs)
        return _Archive(found) if isinstance(found, Mapping) else _uploaded(found)

    return read


def _uploaded(found: Any) -> Any:
    """A file may hold text or records, which stay NumPy's."""
    is_numeric = type(found) is numpy.ndarray and found.dtype.kind in "biufc"
    return asarray(found) if is_numeric else found


class _Archive(Mapping[str, Any]):
    def __init__(self, file: Any) -> None:
        self.files, self.close, self._file = file.files, file.close, file

    def __getitem__(self, name: str) -> Any:
        return _uploaded(self._file[name])

    def __iter__(self) -> Iterator[str]:
        yield from self.files

    def __len__(self) -> int:
        return len(self.files)

    def __enter__(self) -> "_Archive":
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()


def _without_traps(function: _Function) -> _Function:
    """Kernels do not report floating-point errors, so a program must not count on them."""

    @functools.wraps(function, updated=())
    def setting(*args: Any, **kwargs: Any) -> Any:
        if {*args, *kwargs.values()} & {"raise", "call"}:
            refuse("trapping floating-point errors; test the results with isfinite")
        return function(*args, **kwargs)

    return setting


save, savetxt = _writing(numpy.save), _writing(numpy.savetxt)
savez, savez_compressed = _writing(numpy.savez), _writing(numpy.savez_compressed)
array2string = _writing(numpy.array2string)
array_repr, array_str = _writing(numpy.array_repr), _writing(numpy.array_str)
load, loadtxt, genfromtxt = (
    _reading(numpy.load),
    _reading(numpy.loadtxt),
    _reading(numpy.genfromtxt),
)
fromfile, fromstring = _reading(numpy.fromfile), _reading(numpy.fromstring)
frombuffer, fromiter = _reading(numpy.frombuffer), _reading(numpy.fromiter)
errstate, seterr = _without_traps(numpy.errstate), _without_traps(numpy.seterr)
