"""Working together.

A subgroup does so through its registers, a group through shared memory, and the groups through an
atomic.
"""

import math

import fusile as fu
import fusile.lang as fl

GROUP = 256
STEPS = 16


@fl.kernel
def total(values: fl.In[fl.Vec], result: fl.InOut[fl.Value]) -> None:
    first = fl.group_id() * (GROUP * STEPS) + fl.local_id()
    own = fl.Variable(fl.Vec.full(0, values.dtype))

    @fl.loop(STEPS, unroll=4)
    def _(step: fl.Value) -> None:
        i = first + step * GROUP

        @fl.when(i < values.size)
        def _() -> None:
            own.value += values[i]

    subgroups = GROUP // fl.subgroup_size()  # a plain int, known while tracing
    parts = fl.Shared(subgroups, values.dtype)
    part = fl.subgroup_sum(own.value.sum())

    @fl.when(fl.subgroup_elect())
    def _() -> None:
        parts[fl.subgroup_id()] = part

    fl.barrier()

    @fl.when(fl.local_id() == 0)
    def _() -> None:
        # Python's own loops are unrolled.
        fl.atomic_add(result, 0, sum(parts[i] for i in range(subgroups)))


def run(x: fu.Array) -> fu.Array:
    """The sum of a float32 vector."""
    width = math.gcd(x.size, max(fl.capabilities(x.device).vector_bytes // 4, 1))
    result = fu.zeros((), dtype=fu.float32, device=x.device)
    grid = fl.threads(math.ceil(x.size / width / STEPS), group=GROUP, vector_width=width)
    total.launch(grid, x, result)
    return result


if __name__ == "__main__":
    print(run(fu.ones(1_000_000)))
