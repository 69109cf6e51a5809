"""`x[mask]` while the mask is traced, when nobody knows how many elements it selects.

A selection keeps every element, with the mask beside them. That is enough for arithmetic, for
reductions and for assignment, and all of those fuse.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar, cast

from numpy.lib.array_utils import normalize_axis_tuple

import fusile as fu

from .. import _core
from .._core import Array
from ._array import ArrayLike, Axes, array_on, asarray, is_number, is_traced, new

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Mask(NamedTuple):
    flat: Array  # the values that it had when it was used
    given: Array
    version: int | None

    @staticmethod
    def of(given: Array) -> "Mask":
        return Mask(_core.copy(asarray(given).reshape(-1)), given, _core.version_of(given))

    def is_same(self, other: "Mask") -> bool:
        is_unchanged = self.version is not None and self.version == other.version
        return self is other or (is_unchanged and _core.is_same_view(self.given, other.given))

    def along(self, ndim: int) -> Array:
        """To broadcast along the first of so many axes."""
        return self.flat.reshape(-1, *[1] * (ndim - 1))


class Selection:
    """The rows of `values` where the mask is true. _methods.py adds the operators and methods."""

    __array_ufunc__ = None  # so that NumPy's operators leave the work to these

    def __init__(self, values: Array, mask: Mask) -> None:
        self.values, self.mask = values, mask
        self.dtype, self.ndim, self.device = values.dtype, values.ndim, values.device

    @property
    def size(self) -> Array:
        return fu.count_nonzero(fu.broadcast_to(self.mask.along(self.ndim), self.values.shape))

    def refuse(self, *_arguments: object, **_options: object) -> NoReturn:
        raise TypeError(
            "x[mask] has no known length while the mask is traced, so it can only go through "
            "elementwise functions, be reduced by sum, mean, max and the like, or be assigned to "
            "y[mask]; for anything else, use where(mask, x, other)"
        )

    __array__ = __len__ = __iter__ = __bool__ = __setitem__ = refuse
    shape = property(refuse)

    def __getitem__(self, key: Any) -> "Selection":
        parts = key if isinstance(key, tuple) else (key,)
        are_rows_kept = isinstance(parts[0], slice) and parts[0] == slice(None)
        # The axes of two index arrays may go before the rows'.
        if not are_rows_kept or (len(parts) > 2 and not _core.is_basic_key(key)):
            self.refuse()
        return Selection(self.values[key], self.mask)

    def placed_at(self, mask: Mask) -> Array:
        """The values, with each selected row where the other mask has its true of the same rank."""
        if mask.is_same(self.mask):
            return self.values
        count = self.mask.flat.shape[0]
        places = new("arange", count, device=self.device)
        ranks = fu.where(self.mask.flat, fu.cumulative_sum(self.mask.flat) - 1, count)
        selected = fu.index_set(places, ranks, places, mode="fill")
        wanted = fu.where(mask.flat, fu.cumulative_sum(mask.flat) - 1, 0)
        # Masks that select unequal numbers give an index out of range, and so an error.
        are_alike = fu.count_nonzero(mask.flat) == fu.count_nonzero(self.mask.flat)
        return fu.take(self.values, fu.take(selected, fu.where(are_alike, wanted, count)), axis=0)

    def reduced(self, function: Callable[..., Any], axis: Axes, *others: Any, **options: Any) -> Any:
        if axis is not None and 0 not in normalize_axis_tuple(axis, self.ndim):
            return Selection(function(self.values, axis, *others, **options), self.mask)
        return function(self.values, axis, *others, where=self.mask.along(self.ndim), **options)


def aligned(x: Any, mask: Mask, ndim: int) -> Any:
    """An operand, for values of so many axes whose first goes with the mask."""
    if isinstance(x, Selection):
        return x.placed_at(mask) if x.ndim == ndim else x.refuse()
    if is_number(x) or x is None:
        return x
    found = array_on(x, mask.flat.device)
    if found.ndim > ndim or (found.ndim == ndim and found.shape[0] != 1):
        Selection(found, mask).refuse()
    return found


def map_selections(function: Callable[..., Any], *operands: ArrayLike) -> Any:
    """An elementwise function of operands among which is a selection."""
    first = next(x for x in operands if isinstance(x, Selection))
    results = function(*(aligned(x, first.mask, first.ndim) for x in operands))
    if isinstance(results, tuple):
        return tuple(Selection(x, first.mask) for x in results)
    return Selection(results, first.mask)


def has_selection(*operands: object) -> bool:
    return Selection in map(type, operands)


def reduces_selections(function: _Function) -> _Function:
    """For a reduction that has the parameters `axis` and `where`."""

    @functools.wraps(function)
    def reduction(a: ArrayLike, axis: Axes = None, *others: Any, **options: Any) -> Any:
        if isinstance(a, Selection):
            return a.reduced(function, axis, *others, **options)
        return function(a, axis, *others, **options)

    return cast(_Function, reduction)


def split_key(x: Array, key: object) -> tuple[Array, Array] | None:
    """If the key is a traced mask and then integers and slices: a view of `x`, and the mask."""
    mask, *others = key if isinstance(key, tuple) and key else (key,)
    if not isinstance(mask, Array) or mask.dtype.kind != "b" or mask.ndim == 0:
        return None
    if not is_traced(mask) or not _core.is_basic_key(tuple(others)):
        return None
    if x.shape[: mask.ndim] != mask.shape:
        raise IndexError(f"a mask of shape {mask.shape} does not fit an array of shape {x.shape}")
    return x[*[slice(None)] * mask.ndim, *others], mask


def select(x: Array, mask: Array) -> Selection:
    return Selection(_core.copy(x.reshape(-1, *x.shape[mask.ndim :])), Mask.of(mask))


def gather(x: Array, indices: Selection) -> Selection:
    if indices.dtype.kind not in "iu":
        indices.refuse()
    return Selection(x[fu.where(indices.mask.along(indices.ndim), indices.values, 0)], indices.mask)


def assign(x: Array, mask: Array, value: Any) -> None:
    old = select(x, mask)
    values = asarray(aligned(value, old.mask, old.ndim), x.dtype, device=x.device)
    _core.assign(x, fu.where(old.mask.along(old.ndim), values, old.values).reshape(x.shape))
