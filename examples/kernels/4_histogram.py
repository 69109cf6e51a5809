"""Atomics: most on shared memory, where they are cheap, and one a bin and group on the array.

A key that is too large is an access out of bounds, and reading the result then raises IndexError.
"""

import math

import fusile as fu
import fusile.lang as fl

BINS = 256
STEPS = 32


@fl.kernel
def histogram(keys: fl.In[fl.Vec], bins: fl.InOut[fl.Value]) -> None:
    own_bin = fl.local_id()
    counts = fl.Shared(BINS, fu.uint32)
    counts[own_bin] = 0
    fl.barrier()

    first = fl.group_id() * (BINS * STEPS) + fl.local_id()

    @fl.loop(STEPS)
    def _(step: fl.Value) -> None:
        i = first + step * BINS

        @fl.when(i < keys.size)
        def _() -> None:
            for key in keys[i]:
                fl.atomic_add(counts, key, 1)

    fl.barrier()
    fl.atomic_add(bins, own_bin, counts[own_bin])


def run(keys: fu.Array) -> fu.Array:
    """How often each value occurs among uint32 keys, which must be below BINS."""
    width = math.gcd(keys.size, max(fl.capabilities(keys.device).vector_bytes // 4, 1))
    bins = fu.zeros(BINS, dtype=fu.uint32, device=keys.device)
    grid = fl.threads(math.ceil(keys.size / width / STEPS), group=BINS, vector_width=width)
    histogram.launch(grid, keys, bins)
    return bins


if __name__ == "__main__":
    print(run(fu.sqrt(fu.arange(100.0)).astype(fu.uint32))[:10])
