"""Many processes under an MPI launcher; without one, this is the only rank.

Every rank makes the same calls in the same order, on arrays of one shape and dtype. Any other call
raises `CollectiveError` on every rank.
"""

from typing import Literal, TypeAlias

from . import tree as _tree
from ._core import call_many
from ._ops import dist as _ops
from ._ops.dist import *
from ._types import Tree

__all__ = ["all_reduce", "broadcast"]
__all__ += _ops.__all__

Reduction: TypeAlias = Literal["sum", "mean", "min", "max", "prod"]


def _in_buckets(op: str, x: Tree, argument: str | int, bucket_bytes: int | None) -> Tree:
    leaves, structure = _tree.flatten(x)
    return _tree.unflatten(structure, call_many(op, leaves, argument, bucket_bytes=bucket_bytes))


def all_reduce(x: Tree, reduction: Reduction = "sum", *, bucket_bytes: int | None = None) -> Tree:
    """Combines the ranks' arrays, element by element. A tree's arrays travel in buckets."""
    return _in_buckets("dist.all_reduce", x, reduction, bucket_bytes)


def broadcast(x: Tree, root: int = 0, *, bucket_bytes: int | None = None) -> Tree:
    """The root's array, or tree of arrays."""
    return _in_buckets("dist.broadcast", x, root, bucket_bytes)
