"""NumPy's methods for ordinary arrays. They follow Fusile's own dtypes, as its functions do."""

from typing import Any

from . import _core, _ops, _products, _reductions, _sorting
from ._core import Array, DType, call
from ._dtypes import as_dtype
from ._elementwise import clip, imag, real
from ._types import Axes, DTypeLike, Ints, Operand


def _in(dtype: DTypeLike, x: Array) -> Array:
    return x if dtype is None else x.astype(dtype)


def _reinterpreted(x: Array, dtype: DType) -> Array:
    kinds, ratio = x.dtype.kind + dtype.kind, x.dtype.itemsize / dtype.itemsize
    if (kinds, ratio) == ("cf", 2) and x.ndim > 0:
        return _ops.stack([x.real, x.imag], axis=-1).reshape(*x.shape[:-1], 2 * x.shape[-1])
    if (kinds, ratio) == ("fc", 0.5) and x.ndim > 0 and x.shape[-1] % 2 == 0:
        return _ops.complex(x[..., ::2], x[..., 1::2])
    if ratio != 1 or "c" in kinds or dtype.kind == "b":
        raise TypeError(f"view: {x.dtype} of shape {x.shape} cannot be seen as {dtype}")
    return x.astype(dtype) if x.dtype.kind == "b" else _ops.bitcast(x, dtype)


class NumpyMethods(Array):
    all, any, argmax, argmin = _ops.all, _ops.any, _ops.argmax, _ops.argmin
    max, min, clip = _ops.max, _ops.min, clip
    conj = conjugate = _ops.conj
    nonzero, squeeze, swapaxes = _ops.nonzero, _ops.squeeze, _ops.swapaxes

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def real(self) -> Array:
        return real(self)

    @real.setter
    def real(self, values: Operand) -> None:
        real(self)[...] = values

    @property
    def imag(self) -> Array:
        return imag(self)

    @imag.setter
    def imag(self, values: Operand) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"an array of {self.dtype} has no imaginary part to set")
        imag(self)[...] = values

    def sum(self, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Array:
        return _reductions.sum(self, axis, dtype=dtype, keepdims=keepdims)

    def prod(self, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Array:
        return _reductions.prod(self, axis, dtype=dtype, keepdims=keepdims)

    def mean(self, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Array:
        return _ops.mean(_in(dtype, self), axis, keepdims=keepdims)

    def var(
        self, axis: Axes = None, dtype: DTypeLike = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Array:
        return _ops.var(_in(dtype, self), axis, correction=ddof, keepdims=keepdims)

    def std(
        self, axis: Axes = None, dtype: DTypeLike = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Array:
        return _ops.std(_in(dtype, self), axis, correction=ddof, keepdims=keepdims)

    def cumsum(self, axis: int | None = None, dtype: DTypeLike = None) -> Array:
        return _reductions.cumulative_sum(self, axis, dtype=dtype)

    def cumprod(self, axis: int | None = None, dtype: DTypeLike = None) -> Array:
        return _reductions.cumulative_prod(self, axis, dtype=dtype)

    def round(self, decimals: int = 0) -> Array:
        if decimals == 0 or (decimals > 0 and self.dtype.kind in "biu"):
            return _ops.round(self)
        scale = 10.0 ** abs(decimals)
        scaled = (
            _ops.round(self * scale) / scale if decimals > 0 else _ops.round(self / scale) * scale
        )
        return scaled.astype(self.dtype)

    def dot(self, other: Array, /) -> Array:
        ndim = getattr(other, "ndim", 0)
        if self.ndim == 0 or ndim == 0:
            return self * other
        return self @ other if ndim <= 2 else _products.tensordot(self, other, axes=([-1], [-2]))

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        return _ops.diagonal(self, offset, axis1, axis2)

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        return _products.trace(self, offset=offset, axis1=axis1, axis2=axis2)

    def transpose(self, first: Ints | None = None, /, *others: int) -> Array:
        axes: Any = (first, *others) if others else first
        return self.T if first is None else _ops.permute_dims(self, axes)

    def ravel(self) -> Array:
        return self.reshape(self.size) if _core.is_contiguous(self) else self.flatten()

    def flatten(self) -> Array:
        return call("reshape", self, self.size)

    def copy(self) -> Array:
        return _core.copy(self)

    def view(self, dtype: DTypeLike = None) -> Array:
        """With another dtype it is a read-only copy, since a write could not reach this array."""
        if dtype is None or as_dtype(dtype) == self.dtype:
            return self[...]
        bits = _reinterpreted(self, as_dtype(dtype))
        return _core.read_only_view("reshape", bits, bits.shape)

    def fill(self, value: Operand) -> None:
        self[...] = value

    def repeat(self, repeats: Operand, axis: int | None = None) -> Array:
        return call("repeat", self, repeats, axis)

    def take(self, indices: Array, axis: int | None = None) -> Array:
        return _ops.take(self.ravel() if axis is None else self, indices, axis=axis or 0)

    def sort(self, axis: int = -1) -> None:
        self[...] = _sorting.sort(self, axis=axis)

    def argsort(self, axis: int = -1) -> Array:
        return _sorting.argsort(self, axis=axis)

    def searchsorted(self, values: Operand, side: Any = "left") -> Array:
        return _sorting.searchsorted(self, values, side=side)
