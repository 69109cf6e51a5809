"""Random numbers from explicit keys: use each once, and `split` it for more."""

from ._array import Array
from ._core import call
from ._types import DeviceLike, DTypeLike, Ints

__all__ = [
    "bits", "categorical", "fold_in", "integers", "key", "normal", "permutation", "split",
    "uniform",
]  # fmt: skip


def key(seed: int, *, device: DeviceLike = None) -> Array:
    return call("random.key", seed, device=device)


def split(key: Array, count: int = 2) -> Array:
    """An array of keys, to unpack or to map over."""
    if count < 0:
        raise ValueError(f"split: {count} keys were asked for; use 0 or more")
    device = key.device if isinstance(key, Array) else None
    return fold_in(key, call("arange", 0, count, 1, "int64", device=device))


def fold_in(key: Array, position: int | Array) -> Array:
    return call("random.fold_in", key, position)


def bits(key: Array, shape: Ints = (), dtype: DTypeLike = "uint32") -> Array:
    return call("random.bits", key, shape, dtype)


def uniform(
    key: Array, shape: Ints = (), dtype: DTypeLike = None, *, low: float = 0, high: float = 1
) -> Array:
    return call("random.uniform", key, shape, low=low, high=high, dtype=dtype)


def normal(key: Array, shape: Ints = (), dtype: DTypeLike = None) -> Array:
    return call("random.normal", key, shape, dtype)


def integers(key: Array, shape: Ints, low: int, high: int, dtype: DTypeLike = "int64") -> Array:
    return call("random.integers", key, shape, low, high, dtype)


def permutation(key: Array, x: int | Array, axis: int = 0) -> Array:
    return call("random.permutation", key, x, axis)


def categorical(key: Array, logits: Array, axis: int = -1, *, shape: Ints | None = None) -> Array:
    return call("random.categorical", key, logits, axis, shape=shape)
