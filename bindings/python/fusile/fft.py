"""The array API's Fourier transforms, which run on every device."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypeAlias

from ._array import Array
from ._core import call
from ._types import Axes, DeviceLike, DTypeLike
from ._wrapping import named

__all__ = [
    "fft", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfftn", "rfft", "rfftfreq", "rfftn",
]  # fmt: skip

_Norm: TypeAlias = Literal["backward", "ortho", "forward"]


class _AlongOne(Protocol):
    def __call__(
        self, x: Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
    ) -> Array: ...


class _AlongSeveral(Protocol):
    def __call__(
        self,
        x: Array,
        /,
        *,
        s: Sequence[int] | None = None,
        axes: Axes = None,
        norm: _Norm = "backward",
    ) -> Array: ...


def _along_one(op: str) -> _AlongOne:
    def function(
        x: Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
    ) -> Array:
        return call(op, x, axis, n=n, norm=norm)

    return named(op, function)


def _along_several(op: str) -> _AlongSeveral:
    def function(
        x: Array, /, *, s: Sequence[int] | None = None, axes: Axes = None, norm: _Norm = "backward"
    ) -> Array:
        return call(op, x, axes, s=s, norm=norm)

    return named(op, function)


fft = _along_one("fft.fft")
ifft = _along_one("fft.ifft")
rfft = _along_one("fft.rfft")
irfft = _along_one("fft.irfft")
hfft = _along_one("fft.hfft")
ihfft = _along_one("fft.ihfft")
fftn = _along_several("fft.fftn")
ifftn = _along_several("fft.ifftn")
rfftn = _along_several("fft.rfftn")
irfftn = _along_several("fft.irfftn")


def fftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike = None, device: DeviceLike = None
) -> Array:
    return call("fft.fftfreq", n, d=d, dtype=dtype, device=device)


def rfftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike = None, device: DeviceLike = None
) -> Array:
    return call("fft.rfftfreq", n, d=d, dtype=dtype, device=device)


def fftshift(x: Array, /, *, axes: Axes = None) -> Array:
    return call("fft.fftshift", x, axes)


def ifftshift(x: Array, /, *, axes: Axes = None) -> Array:
    return call("fft.ifftshift", x, axes)
