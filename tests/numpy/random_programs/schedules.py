"""Further cards, for the schedules that only large or special shapes get."""

import numpy as np

from .layers import attention_of
from .writer import FLOAT, FULL_FLOAT, REAL, RECIPES, recipe

REDUCTIONS = "sum mean min max argmax var logsumexp softmax vector_norm"
# The ops, the least shape and the axis.
LINES = {
    "one long row": ("sum min argmax logsumexp", (1, 140_000), 1),
    "a few long rows": (REDUCTIONS, (3, 40_000), 1),
    "rows too long for registers": ("softmax log_softmax var", (20, 5000), 1),
    "many long rows": ("sum min", (900, 304), 1),
    "many short rows": (REDUCTIONS, (5000, 5), 1),
    "long columns": (REDUCTIONS, (20_000, 3), 0),
    "long scans": ("cumulative_sum", (1, 50_000), 1),
    "long scans down columns": ("cumulative_sum", (3000, 9), 0),
    "long sorts": ("sort argsort top_k", (1, 10_000), 1),
}


def large_input(d, dtype, shape):
    """An interpreter gets less. As a small device, `check` still reaches most of the schedules."""
    longest = max(shape) + d.below(max(shape) // 8)
    longest //= 40 if d.limits.is_interpreted else 1
    return d.fresh(dtype, [longest if extent == max(shape) else extent for extent in shape])


@recipe(LINES, REAL)
def along_lines(d, name, dtype):
    ops, shape, axis = LINES[name]
    op = d.pick(*ops.split())
    with d.sizes_up_to(400_000):
        return RECIPES[op][0](d, op, dtype, (large_input(d, dtype, shape), (axis,), False))


@recipe(["rows and columns"], FULL_FLOAT * 2)
def along_both_axes(d, name, dtype):
    with d.sizes_up_to(400_000):
        x = large_input(d, dtype, (4000, 72))
        maxima = d.move("max", np.max, x, 1, keepdims=True)
        return d.arithmetic("subtract", np.subtract, x, maxima, majorant=np.add), d.move(
            "min", np.min, x, 0
        )


@recipe(["attention in blocks"], FLOAT)
def in_blocks(d, name, dtype):
    lengths = (17, 20) if d.limits.is_interpreted else (17 + d.below(60), 17 + d.below(200))
    features = d.pick(16, 64, 128)
    with d.sizes_up_to(50_000):
        return attention_of(d, dtype, *lengths, features, features)
