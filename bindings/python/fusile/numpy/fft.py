"""`numpy.fft`."""

from collections.abc import Callable, Sequence
from typing import Any

import fusile as fu

from .._core import Array, call
from .._types import DeviceLike
from ._array import (
    ArrayLike,
    Axes,
    Out,
    asarray,
    device_among,
    inexact,
    into,
    missing_name,
    name_functions,
    shape_of,
    size_of,
)
from ._creation import count_to

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

__getattr__ = missing_name("fft")


def _signal(op: str, a: ArrayLike) -> Array:
    x = inexact(a)
    if not op.startswith(("rfft", "ihfft")):
        return asarray(x, fu.result_type(x, fu.complex64))
    return asarray(x, "float32") if x.dtype == fu.float16 else x


def _along_one_axis(op: str) -> Callable[..., Any]:
    def transform(
        a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Out = None
    ) -> Any:
        length = None if n is None else size_of(n)
        return into(out, call(f"fft.{op}", _signal(op, a), axis, n=length, norm=norm or "backward"))

    return transform


def _along_axes(op: str, usual_axes: tuple[int, ...] | None = None) -> Callable[..., Any]:
    def transform(
        a: ArrayLike,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = usual_axes,
        norm: str | None = None,
        out: Out = None,
    ) -> Any:
        x, lengths = _signal(op, a), None
        if s is not None:
            axes = range(-len(s), 0) if axes is None else axes
            lengths = [x.shape[i] if n == -1 else n for n, i in zip(shape_of(s), axes, strict=True)]
        return into(out, call(f"fft.{op}", x, axes, s=lengths, norm=norm or "backward"))

    return transform


fft, ifft = _along_one_axis("fft"), _along_one_axis("ifft")
rfft, irfft = _along_one_axis("rfft"), _along_one_axis("irfft")
hfft, ihfft = _along_one_axis("hfft"), _along_one_axis("ihfft")
fftn, ifftn = _along_axes("fftn"), _along_axes("ifftn")
rfftn, irfftn = _along_axes("rfftn"), _along_axes("irfftn")
fft2, ifft2 = _along_axes("fftn", (-2, -1)), _along_axes("ifftn", (-2, -1))
rfft2, irfft2 = _along_axes("rfftn", (-2, -1)), _along_axes("irfftn", (-2, -1))
name_functions(globals())


def fftfreq(n: int, d: float | Array = 1.0, device: DeviceLike = None) -> Array:
    places = count_to(n, device or device_among([d]))
    return fu.where(places < (n + 1) // 2, places, places - n) * (1.0 / (n * d))


def rfftfreq(n: int, d: float | Array = 1.0, device: DeviceLike = None) -> Array:
    return count_to(n // 2 + 1, device or device_among([d])) * (1.0 / (n * d))


def fftshift(x: ArrayLike, axes: Axes = None) -> Array:
    return fu.fft.fftshift(asarray(x), axes=axes)


def ifftshift(x: ArrayLike, axes: Axes = None) -> Array:
    return fu.fft.ifftshift(asarray(x), axes=axes)
