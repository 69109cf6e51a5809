"""Many processes under an MPI launcher; without one, this is the only rank.

Every rank makes the same calls in the same order, on arrays of one shape and dtype. Any other call
raises `CollectiveError` on every rank.
"""

from typing import Literal, TypeAlias

from . import tree as _tree
from ._array import Array
from ._core import call, call_any, call_many
from ._types import DeviceLike, Tree

__all__ = [
    "all_gather", "all_reduce", "barrier", "broadcast", "init", "local_rank", "rank",
    "reduce_scatter", "size",
]  # fmt: skip

Reduction: TypeAlias = Literal["sum", "mean", "min", "max", "prod"]


def init(*, timeout_seconds: float | None = None) -> None:
    """Joins the job, as the first use of any function here would."""
    call_any("dist.init", timeout_seconds=timeout_seconds)


def rank() -> int:
    return int(call_any("dist.rank"))


def size() -> int:
    return int(call_any("dist.size"))


def local_rank() -> int:
    """Among the ranks of this machine. Use it to choose a GPU."""
    return int(call_any("dist.local_rank"))


def _in_buckets(op: str, x: Tree, argument: str | int, bucket_bytes: int | None) -> Tree:
    leaves, structure = _tree.flatten(x)
    return _tree.unflatten(structure, call_many(op, leaves, argument, bucket_bytes=bucket_bytes))


def all_reduce(x: Tree, reduction: Reduction = "sum", *, bucket_bytes: int | None = None) -> Tree:
    """Combines the ranks' arrays, element by element. A tree's arrays travel in buckets."""
    return _in_buckets("dist.all_reduce", x, reduction, bucket_bytes)


def broadcast(x: Tree, root: int = 0, *, bucket_bytes: int | None = None) -> Tree:
    """The root's array, or tree of arrays."""
    return _in_buckets("dist.broadcast", x, root, bucket_bytes)


def all_gather(x: Array, axis: int = 0) -> Array:
    """The ranks' arrays, joined along an axis in the order of the ranks."""
    return call("dist.all_gather", x, axis)


def reduce_scatter(x: Array, reduction: Reduction = "sum", axis: int = 0) -> Array:
    """This rank's part of `all_reduce(x)`, cut along an axis into equal parts."""
    return call("dist.reduce_scatter", x, reduction, axis)


def barrier(device: DeviceLike = None) -> None:
    call_any("dist.barrier", device=device)
