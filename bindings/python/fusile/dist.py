"""Many processes under an MPI launcher; without one, this is the only rank.

Every rank makes the same calls in the same order, on arrays of one shape and dtype. Any other call
raises `CollectiveError` on every rank.
"""

from typing import Literal, TypeAlias

from . import tree as _tree
from ._core import Array, call_many
from ._flat import arrays_like, arrays_of
from ._ops import dist as _ops
from ._ops.dist import *
from ._types import Tree

__all__ = ["all_reduce", "broadcast", "clip_shard_norm", "reduce_to_shards", "shard", "unshard"]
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


def shard(x: Tree) -> Tree:
    """This rank's part of each array, which is flattened, padded with zeros and cut into `size()`
    equal parts. An optimiser that is given shards keeps only its share of the state."""
    arrays, structure = arrays_of(x)
    return _tree.unflatten(structure, call_many("dist.shard", arrays))


def reduce_to_shards(
    x: Tree, reduction: Reduction = "sum", *, bucket_bytes: int | None = None
) -> Tree:
    """`shard(all_reduce(x))`. A sum or a mean takes only half the traffic of that."""
    return _in_buckets("dist.reduce_to_shards", x, reduction, bucket_bytes)


def unshard(shards: Tree, like: Tree, *, bucket_bytes: int | None = None) -> Tree:
    """The whole arrays, with the shapes and the dtypes of `like`, whose values are not read."""
    models, structure = arrays_of(like)
    own = arrays_like(shards, structure, "unshard: the shards and `like`")
    whole = call_many("dist.unshard", own, models, bucket_bytes=bucket_bytes)
    return _tree.unflatten(structure, whole)


def clip_shard_norm(shards: Tree, max_norm: float | Array) -> tuple[Tree, Array]:
    """`nn.clip_grad_norm` for shards, by the norm of all the ranks' together."""
    arrays, structure = arrays_of(shards)
    *clipped, norm = call_many("dist.clip_shard_norm", arrays, max_norm)
    return _tree.unflatten(structure, clipped), norm
