"""What invocations do together. Every invocation of the group must reach each of these."""

from collections.abc import Callable

from .. import _lang
from .._core import DType
from .._lang import Source, Spread
from ._invocation import lane_id
from ._values import Value, ValueLike, as_traced, as_value, value_of

__all__ = [
    "barrier", "subgroup_all", "subgroup_any", "subgroup_ballot", "subgroup_broadcast",
    "subgroup_elect", "subgroup_exclusive_prod", "subgroup_exclusive_sum",
    "subgroup_inclusive_prod", "subgroup_inclusive_sum", "subgroup_max", "subgroup_min",
    "subgroup_prod", "subgroup_shuffle", "subgroup_shuffle_down", "subgroup_shuffle_up",
    "subgroup_shuffle_xor", "subgroup_sum",
]  # fmt: skip


def barrier() -> None:
    """Waits for the whole group, and shows each invocation what the others have written."""
    _lang.barrier()


def _combining(op: str, spread: Spread) -> Callable[[ValueLike], Value]:
    def combine(x: ValueLike, /) -> Value:
        """Of all the lanes, or of those up to this one: inclusive with it, exclusive without."""
        value = as_value(x)
        if value.dtype is DType.bool:
            raise TypeError("this subgroup op takes numbers; use subgroup_ballot, or astype")
        return value_of(_lang.combine_lanes(op, spread, as_traced(value)), value.dtype)

    return combine


subgroup_sum = _combining("add", Spread.total)
subgroup_prod = _combining("multiply", Spread.total)
subgroup_min = _combining("minimum", Spread.total)
subgroup_max = _combining("maximum", Spread.total)
subgroup_inclusive_sum = _combining("add", Spread.inclusive)
subgroup_exclusive_sum = _combining("add", Spread.exclusive)
subgroup_inclusive_prod = _combining("multiply", Spread.inclusive)
subgroup_exclusive_prod = _combining("multiply", Spread.exclusive)


def _shuffling(source: Source) -> Callable[[ValueLike, ValueLike], Value]:
    def shuffle(x: ValueLike, which: ValueLike, /) -> Value:
        """The `x` of another lane. One that would look outside the subgroup keeps its own."""
        value, lane = as_value(x), as_traced(which, DType.int32)
        return value_of(_lang.shuffle_lanes(source, as_traced(value), lane), value.dtype)

    return shuffle


subgroup_shuffle = subgroup_broadcast = _shuffling(Source.lane)
subgroup_shuffle_xor = _shuffling(Source.by_xor)
subgroup_shuffle_up = _shuffling(Source.below)
subgroup_shuffle_down = _shuffling(Source.above)


def subgroup_ballot(condition: ValueLike, /) -> Value:
    """A uint32 with a bit for each lane."""
    return value_of(_lang.ballot(as_traced(condition, DType.bool)), DType.uint32)


def subgroup_any(condition: ValueLike, /) -> Value:
    return Value(subgroup_ballot(condition) != 0)


def subgroup_all(condition: ValueLike, /) -> Value:
    return Value(subgroup_ballot(~as_value(condition, DType.bool)) == 0)


def subgroup_elect() -> Value:
    """True in the first lane."""
    return Value(lane_id() == 0)
