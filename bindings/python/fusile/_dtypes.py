"""The dtypes, and the questions that can be asked of them."""

import builtins
from dataclasses import dataclass
from functools import reduce
from typing import Any

import ml_dtypes
import numpy as np

from . import _core
from ._core import Array, DType
from ._types import DTypeLike

__all__ = [
    "DType",
    "FloatInfo",
    "IntegerInfo",
    "bfloat16",
    "bool",
    "can_cast",
    "complex64",
    "complex128",
    "finfo",
    "float8_e4m3fn",
    "float8_e5m2",
    "float16",
    "float32",
    "float64",
    "iinfo",
    "int8",
    "int16",
    "int32",
    "int64",
    "isdtype",
    "result_type",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]  # fmt: skip

bool = DType.bool
int8 = DType.int8
int16 = DType.int16
int32 = DType.int32
int64 = DType.int64
uint8 = DType.uint8
uint16 = DType.uint16
uint32 = DType.uint32
uint64 = DType.uint64
float8_e4m3fn = DType.float8_e4m3fn
float8_e5m2 = DType.float8_e5m2
float16 = DType.float16
bfloat16 = DType.bfloat16
float32 = DType.float32
float64 = DType.float64
complex64 = DType.complex64
complex128 = DType.complex128


def _equals(dtype: DType, other: Any) -> builtins.bool:
    if type(other) is DType or not isinstance(other, np.dtype | type | str):
        return dtype is other
    return dtype.__numpy_dtype__.__eq__(other) is True


def _hash(dtype: DType) -> int:
    return hash(dtype.__numpy_dtype__)


def _make_like_numpys() -> None:
    """A dtype equals NumPy's of the same name, which is what `fusile.numpy` shows in its place."""
    for dtype in DType:
        theirs = np.dtype(dtype.name)
        vars(dtype).update(kind=theirs.kind, type=theirs.type, __numpy_dtype__=theirs)
    DType.__eq__ = _equals  # type: ignore[assignment]
    DType.__hash__ = _hash  # type: ignore[assignment]


_make_like_numpys()
NUMPY_DTYPES: dict[DType, np.dtype[Any]] = {dtype: dtype.__numpy_dtype__ for dtype in DType}
_BY_NUMPY_DTYPE: dict[object, DType] = {dtype.__numpy_dtype__: dtype for dtype in DType}
_SIGNED = {int8, int16, int32, int64}
_UNSIGNED = {uint8, uint16, uint32, uint64}
NARROW_FLOATS = {float8_e4m3fn, float8_e5m2, float16, bfloat16}  # which compute in float32
_FLOATS = NARROW_FLOATS | {float32, float64}
_COMPLEXES = {complex64, complex128}
_KINDS = {
    "bool": {bool},
    "signed integer": _SIGNED,
    "unsigned integer": _UNSIGNED,
    "integral": _SIGNED | _UNSIGNED,
    "real floating": _FLOATS,
    "complex floating": _COMPLEXES,
    "numeric": set(DType) - {bool},
}


def as_dtype(given: DTypeLike | Array) -> DType:
    if isinstance(given, DType):
        return given
    if isinstance(given, Array):
        return as_dtype(given.dtype)
    theirs = np.dtype(given)
    if (found := _BY_NUMPY_DTYPE.get(theirs)) is not None:
        return found
    name = theirs.name
    if name not in DType.__members__:
        raise TypeError(f"there is no dtype for NumPy's {name}")
    return DType[name]


def rank_of_kind(dtype: DType) -> int:
    """From bool through integer and float to complex."""
    return 3 if dtype in _COMPLEXES else 2 if dtype in _FLOATS else int(dtype != bool)


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: DTypeLike | Array, /) -> FloatInfo:
    info = ml_dtypes.finfo(NUMPY_DTYPES[as_dtype(type)])  # type: ignore[no-untyped-call]
    limits = info.eps, info.max, info.min, info.smallest_normal
    eps, most, least, smallest = map(float, limits)
    return FloatInfo(info.bits, eps, most, least, smallest, as_dtype(info.dtype))


def iinfo(type: DTypeLike | Array, /) -> IntegerInfo:
    info = np.iinfo(NUMPY_DTYPES[as_dtype(type)])
    return IntegerInfo(info.bits, info.max, info.min, as_dtype(type))


def isdtype(dtype: DType, kind: DType | str | tuple[DType | str, ...]) -> builtins.bool:
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) == as_dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: there is no kind '{kind}'; use one of {', '.join(_KINDS)}")
    return as_dtype(dtype) in _KINDS[kind]


def can_cast(from_: DTypeLike | Array, to: DTypeLike, /) -> builtins.bool:
    """Whether `to` holds every value exactly."""
    return _core.can_cast(as_dtype(from_), as_dtype(to))


def result_type(*arrays_and_dtypes: DTypeLike | Array | complex) -> DType:
    """A Python number counts only if it is of a higher kind than the rest."""
    plain = (
        builtins.bool,
        int,
        float,
        complex,
    )  # NumPy's scalars derive from some, and keep their dtypes
    numbers: list[Any] = [x for x in arrays_and_dtypes if type(x) in plain]
    typed: list[Any] = [x for x in arrays_and_dtypes if type(x) not in plain]
    dtypes = [as_dtype(x) for x in typed]
    if not dtypes:
        raise ValueError("result_type: no array or dtype was given")
    dtype = reduce(_core.promote, dtypes)
    for number in numbers:
        dtype = _core.call("where", True, _core.call("zeros", (), dtype), type(number)()).dtype
    return dtype
