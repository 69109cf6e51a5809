"""New arrays. `order` only says how NumPy lays out memory, so it changes nothing here."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy

import fusile as fu

from .. import _core
from .._core import Array, Dim
from .._types import DeviceLike
from . import _ufuncs as uf
from ._array import (
    ArrayLike,
    DTypeLike,
    array_on,
    asarray,
    cast,
    device_among,
    ndarray,
    new,
    on_host,
    promoted,
    shape_of,
    size_of,
    supported,
)

__all__ = [
    "arange", "array", "asanyarray", "asarray", "asarray_chkfinite", "ascontiguousarray",
    "asfortranarray", "astype", "copy", "empty", "empty_like", "eye", "from_dlpack",
    "fromfunction", "full", "full_like", "geomspace", "identity", "indices", "linspace",
    "logspace", "meshgrid", "ones", "ones_like", "require", "zeros", "zeros_like",
]  # fmt: skip

asanyarray = asarray


def array(
    object: ArrayLike,
    dtype: DTypeLike = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: ArrayLike = None,
    device: DeviceLike = None,
) -> Array:
    x = asarray(object, dtype, device=device, copy=copy)
    return x if x.ndim >= ndmin else x.reshape((1,) * (ndmin - x.ndim) + x.shape)


def copy(a: ArrayLike, order: str = "K", subok: bool = False) -> Array:
    return asarray(a, copy=True)


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None
) -> Array:
    result = asarray(x, supported(dtype), device=device, copy=copy or None)
    return result if isinstance(x, ndarray) or result.ndim > 0 else _core.copy(result)


def ascontiguousarray(a: ArrayLike, dtype: DTypeLike = None) -> Array:
    x = array(a, dtype, copy=None, ndmin=1)
    return x if _core.is_contiguous(x) else _core.copy(x)


def asfortranarray(a: ArrayLike, dtype: DTypeLike = None) -> Array:
    return ascontiguousarray(asarray(a, dtype).T).T


def require(a: ArrayLike, dtype: DTypeLike = None, requirements: Any = None) -> Array:
    wanted = {flag[0].upper() for flag in requirements or ()}
    x = asarray(a, dtype, copy=True if "O" in wanted else None)
    return ascontiguousarray(x) if "C" in wanted else asfortranarray(x) if "F" in wanted else x


def asarray_chkfinite(a: ArrayLike, dtype: DTypeLike = None, order: str | None = None) -> Array:
    x = asarray(a, dtype)
    if not fu.all(fu.isfinite(x)):
        raise ValueError("array must not contain infs or NaNs")
    return x


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Array:
    return asarray(fu.from_dlpack(x, device=device, copy=copy))


def full(
    shape: Any,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
) -> Array:
    value = asarray(fill_value, dtype, device=device)
    return _core.as_class(_core.call("broadcast_to", value, shape_of(shape)), ndarray)


def zeros(
    shape: Any, dtype: DTypeLike = None, order: str = "C", *, device: DeviceLike = None
) -> Array:
    return new("zeros", shape_of(shape), supported(dtype), device=device)


def ones(
    shape: Any, dtype: DTypeLike = None, order: str = "C", *, device: DeviceLike = None
) -> Array:
    return new("ones", shape_of(shape), supported(dtype), device=device)


def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike = None,
) -> Array:
    x = asarray(a)
    shape, dtype = x.shape if shape is None else shape, x.dtype if dtype is None else dtype
    value = asarray(fill_value, device=device or x.device)
    return full(shape, value, dtype)


def _like(value: int) -> Callable[..., Array]:
    def filled(
        a: ArrayLike,
        dtype: DTypeLike = None,
        order: str = "K",
        subok: bool = True,
        shape: Any = None,
        *,
        device: DeviceLike = None,
    ) -> Array:
        return full_like(a, value, dtype, shape=shape, device=device)

    return filled


zeros_like, ones_like = _like(0), _like(1)
# Zeros take no memory until they are read.
empty, empty_like = zeros, zeros_like


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike = float,
    order: str = "C",
    *,
    device: DeviceLike = None,
) -> Array:
    columns = None if M is None else size_of(M)
    return asarray(fu.eye(size_of(N), columns, k=int(k), dtype=supported(dtype), device=device))


def identity(n: int, dtype: DTypeLike = None) -> Array:
    return eye(n, dtype=dtype)


def count_to(n: Any, device: DeviceLike, dtype: DTypeLike = int) -> Array:
    return new("arange", 0, size_of(n), 1, supported(dtype), device=device)


def arange(
    start: ArrayLike = None,
    stop: ArrayLike = None,
    step: ArrayLike = 1,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """The arguments are read, since the length follows from them."""
    if start is None or stop is None:
        start, stop = 0, start if stop is None else stop
    step = 1 if step is None else step
    if isinstance(start, Dim) or isinstance(stop, Dim):
        return new("arange", start, stop, step, supported(dtype or int), device=device)
    start, stop, step = (numpy.asarray(on_host(x)).item() for x in (start, stop, step))
    are_integers = all(isinstance(x, int) for x in (start, stop, step))
    dtype = supported((int if are_integers else float) if dtype is None else dtype)
    count = len(range(start, stop, step)) if are_integers else math.ceil((stop - start) / step)
    # As in NumPy, the first two elements decide the others.
    first, second = numpy.array([start, start + step * (count > 1)], dtype)
    positions = cast(count_to(max(count, 0), device), dtype)
    if first == 0 and second == 1:
        return positions
    with numpy.errstate(over="ignore"):
        return positions * asarray(second - first, device=device) + asarray(first, device=device)


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Any:
    """It rounds as NumPy's does, so that a comparison with a grid's points agrees."""
    count = operator.index(num)
    if count < 0:
        raise ValueError(f"Number of samples, {count}, must be non-negative.")
    place = None if device is None else fu.Device(str(device))
    first, last = promoted(start, stop, 1.0, device=place)[:2]
    span, intervals = last - first, count - 1 if endpoint else count
    positions = count_to(count, span.device).reshape(count, *[1] * span.ndim)
    step = span / intervals if intervals > 0 else span * math.nan
    points = cast(positions, span.dtype) * (step if intervals > 0 else span) + first
    if endpoint and count > 1:
        points = fu.where(positions == intervals, last, points)
    if dtype is not None:
        is_integer = supported(dtype).kind in "iu"
        points = asarray(fu.floor(points) if is_integer else points, dtype)
    points = fu.moveaxis(points, 0, axis) if axis != 0 else points
    return (points, step) if retstep else points


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Array:
    first, last, bases = fu.broadcast_arrays(*promoted(start, stop, base, 1.0)[:3])
    return asarray(fu.moveaxis(bases ** linspace(first, last, num, endpoint), 0, axis), dtype)


def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Array:
    is_complex = dtype is not None and supported(dtype).kind == "c"
    first, last = promoted(start, stop, (numpy.complex128 if is_complex else numpy.float64)(1))[:2]
    sign = fu.sign(first)
    points = sign * logspace(uf.log10(first / sign), uf.log10(last / sign), num, endpoint)
    points[:1] = first
    if endpoint and num > 1:
        points[-1] = last
    return asarray(fu.moveaxis(points, 0, axis), dtype)


def along_axes(vectors: Sequence[Array]) -> list[Array]:
    """Each along an axis of its own."""
    count = len(vectors)
    return [
        x.reshape([x.size if axis == own else 1 for axis in range(count)])
        for own, x in enumerate(vectors)
    ]


def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    grids: Sequence[Array] = along_axes([array_on(x, device_among(xi)) for x in xi])
    if indexing == "xy" and len(xi) > 1:
        grids = [fu.swapaxes(x, 0, 1) for x in grids]
    if not sparse and grids:
        grids = fu.broadcast_arrays(*grids)
    return tuple(map(_core.copy, grids) if copy else grids)


def indices(dimensions: Sequence[int], dtype: DTypeLike = int, sparse: bool = False) -> Any:
    vectors = [count_to(n, None, dtype) for n in dimensions]
    grids = meshgrid(*vectors, sparse=sparse, indexing="ij")
    return grids if sparse else fu.stack(grids) if grids else zeros(0, dtype)


def fromfunction(
    function: Callable[..., Any], shape: Sequence[int], *, dtype: DTypeLike = float, **kwargs: Any
) -> Any:
    return function(*meshgrid(*(count_to(n, None, dtype) for n in shape), indexing="ij"), **kwargs)
