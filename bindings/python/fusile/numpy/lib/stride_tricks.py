"""`numpy.lib.stride_tricks`."""

import fusile as fu

from ..._core import Array
from .._array import ArrayLike, Axes, asarray, missing_name, refuse, shape_of

__all__ = ["sliding_window_view"]

__getattr__ = missing_name("lib.stride_tricks")


def sliding_window_view(
    x: ArrayLike,
    window_shape: int | tuple[int, ...],
    axis: Axes = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Array:
    if writeable:
        refuse("writing through sliding windows")
    windows = asarray(x)
    axes = range(windows.ndim) if axis is None else [i % windows.ndim for i in shape_of(axis)]
    for size, along in zip(shape_of(window_shape), axes, strict=True):
        windows = fu.sliding_window_view(windows, size, along)
    return windows
