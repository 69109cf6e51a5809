"""`x[mask]` while the mask is traced, when nobody knows how many elements it selects.

A selection keeps every element, with the mask beside them. That is enough for arithmetic, for
reductions and for assignment, and all of those fuse.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar, cast

from numpy.lib.array_utils import normalize_axis_tuple

import fusile as fu

from .. import _core
from .._core import Array
from ._array import ArrayLike, Axes, array_on, asarray, is_number, is_traced, new

_Function = TypeVar("_Function", bound=Callable[..., Any])


def refuse_length(*_arguments: object, **_options: object) -> NoReturn:
    raise TypeError(
        "x[mask] has no known length while the mask is traced, so it can only go through "
        "elementwise functions, be reduced by sum, mean, max and the like, or be assigned to "
        "y[mask]; for anything else, use where(mask, x, other)"
    )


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

    __array__ = __len__ = __iter__ = __bool__ = __setitem__ = refuse_length
    shape = property(refuse_length)

    def or_else(self, value: ArrayLike) -> Array:
        """All the rows, with this value in those that are not selected."""
        return fu.where(self.mask.along(self.ndim), self.values, value)

    def __getitem__(self, key: Any) -> "Selection":
        parts = _parts(key)
        are_rows_kept = isinstance(parts[0], slice) and parts[0] == slice(None)
        # The axes of two index arrays may go before the rows'.
        if not are_rows_kept or (len(parts) > 2 and not _core.is_basic_key(key)):
            refuse_length()
        return Selection(self.values[key], self.mask)

    def placed_at(self, mask: Mask) -> Array:
        """The values, with each selected row where the other mask has its true of the same rank."""
        if mask.is_same(self.mask):
            return self.values
        if mask.flat.shape != self.mask.flat.shape:
            return self._moved_to(mask)
        # Most often it is the same condition written twice, as in `x[x < 0] = -x[x < 0]`.
        are_equal = fu.all(mask.flat == self.mask.flat)
        placed: Array = fu.cond(are_equal, lambda: self.values, lambda: self._moved_to(mask))
        return placed

    def _moved_to(self, mask: Mask) -> Array:
        count = self.mask.flat.shape[0]
        places = new("arange", count, device=self.device)
        ranks = fu.where(self.mask.flat, fu.cumulative_sum(self.mask.flat) - 1, count)
        selected = fu.index_set(places, ranks, places, mode="fill")
        wanted = fu.where(mask.flat, fu.cumulative_sum(mask.flat) - 1, 0)
        # Masks that select unequal numbers give an index out of range, and so an error.
        are_alike = fu.count_nonzero(mask.flat) == fu.count_nonzero(self.mask.flat)
        return fu.take(self.values, fu.take(selected, fu.where(are_alike, wanted, count)), axis=0)

    def reduced(
        self, function: Callable[..., Any], axis: Axes, *others: Any, **options: Any
    ) -> Any:
        if axis is not None and 0 not in normalize_axis_tuple(axis, self.ndim):
            return Selection(function(self.values, axis, *others, **options), self.mask)
        return function(self.values, axis, *others, where=self.mask.along(self.ndim), **options)


def aligned(x: Any, mask: Mask, ndim: int) -> Any:
    """An operand, for values of so many axes whose first goes with the mask."""
    if isinstance(x, Selection):
        return x.placed_at(mask) if x.ndim == ndim else refuse_length()
    if is_number(x) or x is None:
        return x
    found = array_on(x, mask.flat.device)
    if found.ndim > ndim or (found.ndim == ndim and found.shape[0] != 1):
        refuse_length()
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


def coordinates(mask: Array) -> tuple[Selection, ...]:
    """What `nonzero` gives."""
    chosen, places = Mask.of(mask), new("arange", mask.size, device=mask.device)
    return tuple(
        Selection(places // math.prod(mask.shape[axis + 1 :]) % extent, chosen)
        for axis, extent in enumerate(mask.shape)
    )


def product(a: Any, b: Any) -> Any:
    """`a @ b`, where it does not need the selected rows side by side."""
    if isinstance(a, Selection) and isinstance(b, Selection) and a.ndim == b.ndim == 1:
        return fu.sum(fu.where(a.mask.flat, a.values * b.placed_at(a.mask), 0))
    if isinstance(b, Selection) or a.ndim != 2 or asarray(b).ndim > 2:
        refuse_length()
    return Selection(a.values @ b, a.mask)


def _parts(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_traced_mask(part: object) -> bool:
    return isinstance(part, Array) and part.dtype.kind == "b" and part.ndim > 0 and is_traced(part)


def selects(key: object) -> bool:
    return any(isinstance(part, Selection) or _is_traced_mask(part) for part in _parts(key))


def _under_mask(x: Array, key: Any) -> tuple[Array, Array] | None:
    """If the key has one mask among integers and slices: a view that the mask's axes lead."""
    parts = _parts(key)
    place = next(i for i, part in enumerate(parts) if selects(part))
    before, mask, after = parts[:place], parts[place], parts[place + 1 :]
    if isinstance(mask, Selection) or not _core.is_basic_key(before + after):
        return None
    view = x[*before, *[slice(None)] * mask.ndim, *after]
    has_ellipsis = ... in before
    beside = sum(type(part) is not int for part in (after if has_ellipsis else before))
    first = view.ndim - beside - mask.ndim if has_ellipsis else beside
    view = fu.moveaxis(view, list(range(first, first + mask.ndim)), list(range(mask.ndim)))
    if view.shape[: mask.ndim] != mask.shape:
        raise IndexError(f"a mask of shape {mask.shape} does not fit an array of shape {x.shape}")
    return view, mask


def _select(x: Array, mask: Array) -> Selection:
    return Selection(_core.copy(x.reshape(-1, *x.shape[mask.ndim :])), Mask.of(mask))


def _gather(x: Array, key: Any) -> Selection:
    """By selected indices, which integers and slices may follow."""
    parts = _parts(key)
    picks = list(itertools.takewhile(lambda part: isinstance(part, Selection), parts))
    others = parts[len(picks) :]
    if (
        not picks
        or not _core.is_basic_key(others)
        or any(each.dtype.kind not in "iu" for each in picks)
    ):
        refuse_length()
    mask, ndim = picks[0].mask, picks[0].ndim
    indices = [fu.where(mask.along(ndim), aligned(each, mask, ndim), 0) for each in picks]
    return Selection(x[*[slice(None)] * len(picks), *others][*indices], mask)


def read(x: Array, key: Any) -> Selection:
    if not selects(_parts(key)[0]):
        refuse_length()
    masked = _under_mask(x, key)
    return _gather(x, key) if masked is None else _select(*masked)


def write(x: Array, key: Any, value: Any) -> None:
    if not selects(_parts(key)[0]) and asarray(value).ndim > 0:
        refuse_length()
    masked = _under_mask(x, key)
    if masked is None:
        old = _gather(new("arange", x.size, device=x.device).reshape(x.shape), key)
    else:
        old = _select(*masked)
    values = asarray(aligned(value, old.mask, old.ndim), x.dtype, device=x.device)
    if masked is None:
        places = fu.where(old.mask.along(old.ndim), old.values, x.size)
        _core.assign(x, fu.index_set(x.reshape(-1), places, values, mode="fill").reshape(x.shape))
    else:
        changed = fu.where(old.mask.along(old.ndim), values, old.values)
        _core.assign(masked[0], changed.reshape(masked[0].shape))
