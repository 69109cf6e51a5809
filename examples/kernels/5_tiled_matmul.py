"""Tiles in shared memory and in registers, Python as what makes kernels, and autotuning."""

import itertools
import math
from collections.abc import Callable

import fusile as fu
import fusile.lang as fl

SIDE = 16


def zero_outside(matrix: fl.In[fl.Value], row: fl.Value, column: fl.Value) -> fl.Value:
    element = fl.Variable(0, matrix.dtype)

    @fl.when((row < matrix.shape[0]) & (column < matrix.shape[1]))
    def _() -> None:
        element.value = matrix[row, column]

    return element.value


def store_inside(
    matrix: fl.Out[fl.Value], row: fl.Value, column: fl.Value, x: fl.Variable[fl.Value]
) -> None:
    @fl.when((row < matrix.shape[0]) & (column < matrix.shape[1]))
    def _() -> None:
        matrix[row, column] = x.value


def matmul_in_blocks_of(block: int) -> Callable[[fu.Array, fu.Array], fu.Array]:
    """A group of 16 x 16 invocations computes a square tile, and each of them a block of sums."""
    tile = SIDE * block
    offsets = range(0, tile, SIDE)

    @fl.kernel
    def tiled_matmul(a: fl.In[fl.Value], b: fl.In[fl.Value], c: fl.Out[fl.Value]) -> None:
        x, y = fl.local_id(0), fl.local_id(1)
        top = fl.group_id(1) * tile + y
        left = fl.group_id(0) * tile + x
        a_slab = fl.Shared((tile, SIDE), a.dtype)
        b_slab = fl.Shared((SIDE, tile), b.dtype)
        # These are indexed while tracing, so they stay in registers.
        sums = {place: fl.Variable(0, c.dtype) for place in itertools.product(offsets, offsets)}

        @fl.loop(0, a.shape[1], SIDE)
        def _(depth: fl.Value) -> None:
            for i in offsets:
                a_slab[y + i, x] = zero_outside(a, top + i, depth + x)
                b_slab[y, x + i] = zero_outside(b, depth + y, left + i)
            fl.barrier()

            @fl.loop(SIDE)
            def _(step: fl.Value) -> None:
                row = {j: b_slab[step, x + j] for j in offsets}
                for i in offsets:
                    factor = a_slab[y + i, step]
                    for j in offsets:
                        sums[i, j].value = fu.fma(factor, row[j], sums[i, j].value)

            fl.barrier()

        for (i, j), total in sums.items():
            store_inside(c, top + i, left + j, total)

    def matmul(a: fu.Array, b: fu.Array) -> fu.Array:
        c = fu.zeros((a.shape[0], b.shape[1]), dtype=a.dtype, device=a.device)
        tiles = [math.ceil(extent / tile) for extent in reversed(c.shape)]
        # Once `check` has passed a kernel, it can do without the cost of the bounds checks.
        tiled_matmul.launch(fl.groups(tiles, group=(SIDE, SIDE), check_bounds=False), a, b, c)
        return c

    return matmul


# The best block depends on the device and the size, so each is timed.
run = fu.Autotuned("tiled_matmul", {f"blocks of {n}": matmul_in_blocks_of(n) for n in (2, 4, 8)})

if __name__ == "__main__":
    operands = fu.ones((300, 600)), fu.ones((600, 300))
    print(run(*operands)[0, 0], "in", run.winner(*operands))
