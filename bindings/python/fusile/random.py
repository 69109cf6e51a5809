"""Random numbers from explicit keys: use each once, and `split` it for more."""

from ._core import Array, call
from ._ops import random as _ops
from ._ops.random import *
from ._types import Size

__all__ = ["split"]
__all__ += _ops.__all__


def split(key: Array, count: Size = 2) -> Array:
    """An array of keys, to unpack or to map over."""
    if count < 0:
        raise ValueError(f"split: {count} keys were asked for; use 0 or more")
    device = key.device if isinstance(key, Array) else None
    return _ops.fold_in(key, call("arange", 0, count, 1, "int64", device=device))
