"""Cooperative matrices, and copies that run ahead of them.

A device without tensor cores runs the same kernel with smaller tiles.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import fusile as fu
import fusile.lang as fl

SIDE = fl.matrix_side
RUN = 8  # elements in one copy; as padding, they also put a slab's rows in different banks


class Tiling(NamedTuple):
    subgroups_down: int
    subgroups_across: int
    matrices: int  # each way, in one subgroup's part of the tile
    depth: int  # of a slab
    stages: int  # slabs in shared memory

    @property
    def rows(self) -> int:
        return self.subgroups_down * self.matrices * SIDE

    @property
    def columns(self) -> int:
        return self.subgroups_across * self.matrices * SIDE


def divide(x: fl.Value, by: int) -> tuple[Any, Any]:
    """`divmod` for what is not negative, which need not pay for rounding down."""
    return fu.quotient(x, by), fu.fmod(x, by)


class Slabs:
    """Successive slabs of a factor, in a ring of shared memory."""

    def __init__(self, source: fl.In[fl.Value], rows: int, columns: int, stages: int) -> None:
        self.source, self.rows, self.columns = source, rows, columns
        self.pitch = columns + RUN
        self.ring = fl.Shared(stages * rows * self.pitch, source.dtype)

    def place(self, stage: fl.Value, row: fl.Value | int, column: fl.Value | int) -> Any:
        return (stage * self.rows + row) * self.pitch + column

    def fetch(self, stage: fl.Value, top: Any, left: Any, part: int, parts: int) -> None:
        """Starts one of several parts of a slab's copy."""
        rows_at_once = fl.group_size() * RUN // self.columns
        row, run = divide(fl.local_id(), self.columns // RUN)
        stride = self.source.strides[0]
        first = (top + row) * stride + left + run * RUN
        for i in range(part * rows_at_once, self.rows, parts * rows_at_once):

            @fl.when(row < self.rows - i)
            def _(i: int = i) -> None:
                there = self.place(stage, row + i, run * RUN)
                fl.copy_async(self.ring, there, self.source, first + i * stride, RUN)


def multiply(tiling: Tiling, a: fl.In[fl.Value], b: fl.In[fl.Value], c: fl.Out[fl.Value]) -> None:
    span = tiling.matrices * SIDE
    offsets = range(0, span, SIDE)
    top, left = fl.group_id(1) * tiling.rows, fl.group_id(0) * tiling.columns
    own_top, own_left = (x * span for x in divide(fl.subgroup_id(), tiling.subgroups_across))
    a_slabs = Slabs(a, tiling.rows, tiling.depth, tiling.stages)
    b_slabs = Slabs(b, tiling.depth, tiling.columns, tiling.stages)
    slabs, _ = divide(a.shape[1], tiling.depth)
    steps = tiling.depth // SIDE

    def fetch(slab: fl.Value, part: int) -> None:
        # Past the end it fetches the last slab again, which is cheaper than a branch.
        start = fu.minimum(slab, slabs - 1) * tiling.depth
        _, stage = divide(slab, tiling.stages)
        a_slabs.fetch(stage, top, start, part, steps)
        b_slabs.fetch(stage, start, left, part, steps)
        if part + 1 == steps:
            fl.commit_copies()

    def load(slab: fl.Value, step: int) -> list[Any]:
        """What a subgroup multiplies in one step through a slab: the left ones, then the right."""
        if step == 0:
            fl.wait_for_copies(tiling.stages - 2)
            fl.barrier()  # this slab is there, and the one before is no longer read
        _, stage = divide(slab, tiling.stages)
        lefts, rights = [], []
        for i in offsets:
            first = a_slabs.place(stage, own_top + i, step * SIDE)
            lefts.append(fl.LeftMatrix(a_slabs.ring, first, a_slabs.pitch))
            first = b_slabs.place(stage, step * SIDE, own_left + i)
            rights.append(fl.RightMatrix(b_slabs.ring, first, b_slabs.pitch))
        return [*lefts, *rights]

    for slab, part in itertools.product(range(tiling.stages - 1), range(steps)):
        fetch(fl.Value(slab), part)
    places = list(itertools.product(offsets, offsets))
    sums = [fl.Variable(fl.SumMatrix.full(0, fu.float32)) for _ in places]
    now = [fl.Variable(factor) for factor in load(fl.Value(0), 0)]
    pairs = list(itertools.product(now[: tiling.matrices], now[tiling.matrices :]))

    @fl.loop(slabs)
    def through_slab(slab: fl.Value) -> None:
        for step in range(steps):
            # The next factors are on their way while these are multiplied.
            fetch(slab + tiling.stages - 1, step)
            following = load(slab + (step + 1) // steps, (step + 1) % steps)
            for total, (x, y) in zip(sums, pairs, strict=True):
                product = x.value @ y.value
                total.value += product
            for held, factor in zip(now, following, strict=True):
                held.value = factor

    fl.wait_for_copies()
    for total, (i, j) in zip(sums, places, strict=True):
        first = (top + own_top + i) * c.strides[0] + left + own_left + j
        total.value.map(lambda x: x.astype(c.dtype)).store(c, first, c.strides[0])


def padded(x: fu.Array, rows: int, columns: int) -> fu.Array:
    return fu.pad(x, [(0, -x.shape[0] % rows), (0, -x.shape[1] % columns)])


def matmul_with(tiling: Tiling) -> Callable[[fu.Array, fu.Array], fu.Array]:
    @fl.kernel
    def tensor_core_matmul(a: fl.In[fl.Value], b: fl.In[fl.Value], c: fl.Out[fl.Value]) -> None:
        multiply(tiling, a, b, c)

    def matmul(a: fu.Array, b: fu.Array) -> fu.Array:
        left = padded(a, tiling.rows, tiling.depth)
        right = padded(b, tiling.depth, tiling.columns)
        c = fu.zeros((left.shape[0], right.shape[1]), dtype=a.dtype, device=a.device)
        tiles = c.shape[1] // tiling.columns, c.shape[0] // tiling.rows
        subgroups = tiling.subgroups_down * tiling.subgroups_across
        group = subgroups * fl.capabilities(a.device).subgroup_size
        tensor_core_matmul.launch(fl.groups(tiles, group=group, check_bounds=False), left, right, c)
        return c[: a.shape[0], : b.shape[1]]

    return matmul


# A GPU with too little shared memory for one of these skips it.
on_tensor_cores = fu.Autotuned(
    "tensor_core_matmul",
    {
        "128 x 256 x 64, 4 stages": matmul_with(Tiling(2, 4, 4, 64, 4)),
        "256 x 128 x 64": matmul_with(Tiling(4, 2, 4, 64, 3)),
        "128 x 128 x 64": matmul_with(Tiling(2, 2, 4, 64, 3)),
        "128 x 128 x 32": matmul_with(Tiling(2, 2, 4, 32, 3)),
    },
)
without = matmul_with(Tiling(2, 2, 1, 16, 2))


def run(a: fu.Array, b: fu.Array) -> fu.Array:
    """The product of bfloat16 matrices."""
    return on_tensor_cores(a, b) if fl.capabilities(a.device).has_tensor_cores else without(a, b)


if __name__ == "__main__":
    print(run(fu.ones((200, 64), dtype=fu.bfloat16), fu.ones((64, 100), dtype=fu.bfloat16))[0, 0])
