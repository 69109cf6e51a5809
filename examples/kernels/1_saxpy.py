"""A first kernel: parameters, ids, a branch, and vectors."""

import math

import fusile as fu
import fusile.lang as fl


# The function runs once, to be traced. Its dtypes are those of the arrays, and a new `scale`
# compiles nothing.
@fl.kernel
def saxpy(scale: fl.Value, xs: fl.In[fl.Vec], ys: fl.In[fl.Vec], result: fl.Out[fl.Vec]) -> None:
    i = fl.global_id()

    @fl.when(i < result.size)  # the last group has invocations to spare
    def _() -> None:
        result[i] = scale * xs[i] + ys[i]


def run(a: float, x: fu.Array, y: fu.Array) -> fu.Array:
    """`a * x + y`, for vectors of any float dtype."""
    # A GPU moves 16 bytes as fast as 4. A CPU's invocations already share its vectors.
    widest = max(fl.capabilities(x.device).vector_bytes // x.dtype.itemsize, 1)
    width = math.gcd(x.size, widest)

    result = fu.zeros_like(x)  # the zeros are never computed: they give the result its shape
    saxpy.launch(fl.threads(x.size // width, vector_width=width), float(a), x, y, result)
    return result


if __name__ == "__main__":
    print(run(2.5, fu.arange(8.0), fu.ones(8)))
