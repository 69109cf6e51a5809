"""`x[mask]` outside a transform.

Programs use one mask several times, as in `z[m] = z[m] + c[m]`, so the positions of the last one
are kept for as long as it lives and stays the same.
"""

import weakref
from typing import NamedTuple

import fusile as fu

from .. import _core
from .._core import Array


class _Kept(NamedTuple):
    mask: weakref.ref[Array]
    version: int | None
    positions: Array


_last: _Kept | None = None


def _forget(_mask: object) -> None:
    global _last
    _last = None


def is_mask_of(x: Array, key: object) -> bool:
    return (
        isinstance(key, Array)
        and key.dtype.kind == "b"
        and key.ndim > 0
        and key.shape == x.shape[: key.ndim]
        and key.size > 0
    )


def _positions(mask: Array) -> Array:
    global _last
    kept, version = _last, _core.version_of(mask)
    if kept is None or kept.mask() is not mask or version is None or kept.version != version:
        fu.async_eval(mask)  # so that no later use computes it again
        positions = fu.nonzero(mask.reshape(-1))[0]
        _last = kept = _Kept(weakref.ref(mask, _forget), version, positions)
    return kept.positions


def read(x: Array, mask: Array) -> Array:
    rows = x.reshape(mask.size, *x.shape[mask.ndim :])
    return fu.take(rows, _positions(mask), axis=0, mode="clamp")


def write(x: Array, mask: Array, values: Array) -> None:
    fu.async_eval(mask, values)  # values that still read `x` would keep it from changing in place
    _core.update(x, lambda: fu.masked_scatter(x, mask, values))
