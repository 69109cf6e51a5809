"""New arrays."""

import sys
from typing import Any

import numpy as np

from . import _core
from ._core import Array, Dim, DType, call
from ._dtypes import NUMPY_DTYPES, as_dtype
from ._exchange import as_device, from_dlpack, from_numpy, note_taken
from ._ops import zeros
from ._types import DeviceLike, DTypeLike, Operand, Size, Sizes

__all__ = [
    "asarray", "astype", "empty", "empty_like", "eye", "full", "full_like", "ones_like",
    "zeros_like",
]  # fmt: skip

_NUMBERS = {bool, int, float, complex}


def _leaf_types(nested: object) -> set[type]:
    if not isinstance(nested, list | tuple):
        return {type(nested)}
    types = set(map(type, nested))
    return types if types <= _NUMBERS else set().union(*map(_leaf_types, nested))


def _from_python(obj: Any, dtype: DType | None, device: DeviceLike) -> Array:
    note_taken(obj)
    types = _leaf_types(obj)
    if any(issubclass(each, Array | Dim) for each in types):
        device = device or next((x.device for x in obj if isinstance(x, Array)), None)
        return call("stack", [asarray(item, dtype=dtype, device=device) for item in obj])
    is_plain = types <= _NUMBERS
    try:
        array = np.asarray(obj, NUMPY_DTYPES[dtype] if dtype and is_plain else None)
    except OverflowError as error:
        raise ValueError(f"asarray: {error}") from None
    if dtype is None and is_plain and array.dtype.kind in "fc":
        narrowest = DType.float32 if array.dtype.kind == "f" else DType.complex64
        array = array.astype(NUMPY_DTYPES[_core.promote(narrowest, _core.default_float())])
    if dtype in (None, as_dtype(array.dtype)):
        return from_numpy(array, device)
    return _converted(from_numpy(array, "cpu"), dtype, as_device(device))


def _has_only_a_buffer(obj: Any) -> bool:
    if isinstance(obj, int | float | list | tuple | np.generic) or hasattr(obj, "__dlpack__"):
        return False
    try:
        memoryview(obj)
    except TypeError:
        return False
    return True


def asarray(
    obj: Any, /, *, dtype: DTypeLike = None, device: DeviceLike = None, copy: bool | None = None
) -> Array:
    """Another library's memory is copied, unless `copy` is False."""
    wanted = None if dtype is None else as_dtype(dtype)
    if isinstance(obj, Dim):
        obj = _core.weak_array(obj, None if device is None else as_device(device))
    elif _has_only_a_buffer(obj):
        obj = np.asarray(memoryview(obj))
    if isinstance(obj, Array):
        x = obj
        if _core.is_weak(x):
            return call("astype", x, wanted or x.dtype).to_device(device or x.device)
        if copy:
            x = _core.copy(x)
    elif hasattr(obj, "__dlpack__") and (copy is False or not isinstance(obj, np.ndarray)):
        x = from_dlpack(obj, device=None if wanted else device, copy=copy is not False)
    elif copy is False:
        raise ValueError(f"asarray: a {type(obj).__name__} cannot become an array without a copy")
    else:
        with np.errstate(over="ignore"):
            x = _from_python(obj, wanted, device)
    if wanted in (None, x.dtype) and (device is None or as_device(device) == x.device):
        return x
    if copy is False:
        raise ValueError("asarray: another dtype or device needs a copy")
    return _converted(x, wanted or x.dtype, device or x.device)


def _converted(x: Array, dtype: DType, device: DeviceLike) -> Array:
    """Some devices have no float64, so only the side that has or wants it ever sees it."""
    if dtype in (DType.float64, DType.complex128):
        return x.to_device(device).astype(dtype)
    return x.astype(dtype).to_device(device)


def astype(x: Array, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None) -> Array:
    """Converts each element."""
    return asarray(x, dtype=as_dtype(dtype), device=device, copy=copy or None)


def eye(
    n_rows: Size,
    n_cols: Size | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> Array:
    """A matrix with ones on its diagonal number `k`."""
    k = max(-sys.maxsize, min(k, sys.maxsize))  # all diagonals past the corners are alike
    return call("eye", n_rows, columns=n_cols, k=k, dtype=dtype, device=device)


def full(
    shape: Sizes, fill_value: Operand, *, dtype: DTypeLike = None, device: DeviceLike = None
) -> Array:
    """One value everywhere."""
    if isinstance(fill_value, Array | Dim):  # it may be traced, as a number under `jit` is
        return call("broadcast_to", asarray(fill_value, dtype=dtype, device=device), shape)
    if dtype is None and isinstance(fill_value, np.generic):
        dtype = fill_value.dtype
    return call("full", shape, fill_value, dtype, device=device)


def full_like(
    x: Array, /, fill_value: Operand, *, dtype: DTypeLike = None, device: DeviceLike = None
) -> Array:
    """One value, in the shape of `x`."""
    dtype = x.dtype if dtype is None else dtype
    return full(x.shape, fill_value, dtype=dtype, device=device or x.device)


def zeros_like(x: Array, /, *, dtype: DTypeLike = None, device: DeviceLike = None) -> Array:
    """Zeros in the shape of `x`."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Array, /, *, dtype: DTypeLike = None, device: DeviceLike = None) -> Array:
    """Ones in the shape of `x`."""
    return full_like(x, 1, dtype=dtype, device=device)


# Zeros take no memory until they are read.
empty = zeros
empty_like = zeros_like
