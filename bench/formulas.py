"""The workloads of workloads.cpp, for PyTorch and for JAX."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

Array = Any  # a torch.Tensor or a jax.Array
Results = tuple[Array, ...]
Formula = Callable[..., Results]

SQRT_HALF = math.sqrt(0.5)


@dataclass(frozen=True)
class Dialect:
    """A library: the functions that have NumPy's names, and those that each spells its own way."""

    namespace: ModuleType
    erf: Callable[[Array], Array]
    rsqrt: Callable[[Array], Array]
    astype: Callable[[Array, Any], Array]
    softmax: Callable[[Array, int], Array]
    logsumexp: Callable[[Array], Array]
    layer_norm: Callable[[Array, Array, Array], Array]
    attention: Callable[[Array, Array, Array], Array]  # causal
    grad: Callable[..., Formula]
    sort: Callable[[Array], Array]
    conv2d: Callable[[Array, Array, int, int], Array]  # with a stride and a padding


def formulas(dialect: Dialect) -> dict[str, Formula]:
    """Each workload by its name."""
    xp, erf, rsqrt, astype = dialect.namespace, dialect.erf, dialect.rsqrt, dialect.astype

    def widen(x: Array) -> Array:
        # The float64 reference must stay float64.
        return x if x.dtype == xp.float64 else astype(x, xp.float32)

    def normal_cdf(x: Array) -> Array:
        return 0.5 * (1 + erf(x * SQRT_HALF))

    def chain(x: Array) -> Results:
        return (xp.sin(x * 2 + 4) * x + 1,)

    def bias_gelu(x: Array, bias: Array) -> Results:
        y = widen(x) + widen(bias)
        return (astype(0.5 * y * (1 + erf(y * SQRT_HALF)), x.dtype),)

    def black_scholes(spot: Array, strike: Array, years: Array) -> Results:
        deviation = 0.3 * xp.sqrt(years)
        d1 = (xp.log(spot / strike) + 0.065 * years) / deviation
        discounted = strike * xp.exp(-0.02 * years)
        return (spot * normal_cdf(d1) - discounted * normal_cdf(d1 - deviation),)

    def adam(weights: Array, gradient: Array, mean: Array, variance: Array) -> Results:
        mean = 0.9 * mean + 0.1 * gradient
        variance = 0.999 * variance + 0.001 * gradient * gradient
        return weights - 1e-3 * mean / (xp.sqrt(variance) + 1e-8), mean, variance

    def softmax(x: Array) -> Results:
        return (dialect.softmax(x, -1),)

    def gradients_of(function: Callable[[Array, Array, Array], Array]) -> Formula:
        def loss(a: Array, b: Array, c: Array, weights: Array) -> Array:
            return xp.sum(widen(function(a, b, c)) * weights)

        gradients = dialect.grad(loss, argnums=(0, 1, 2))
        return lambda *inputs: gradients(*inputs)

    def residual_rmsnorm(x: Array, residual: Array, gain: Array) -> Results:
        hidden = widen(x) + widen(residual)
        scale = rsqrt(xp.mean(hidden * hidden, -1)[..., None] + 1e-6)
        return astype(hidden, x.dtype), astype(hidden * scale * gain, x.dtype)

    def sum_all(x: Array) -> Results:
        return (xp.sum(x),)

    def sum_columns(x: Array) -> Results:
        return (xp.sum(x, 0),)

    def transpose_add(a: Array, b: Array) -> Results:
        return (a.T + b,)

    def stencil(grid: Array) -> Results:
        return (0.25 * (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]),)

    def nbody(positions: Array) -> Results:
        offsets = positions[None] - positions[:, None]
        nearness = rsqrt(xp.sum(offsets * offsets, -1) + 1e-3)
        return (xp.sum(offsets * (nearness * nearness * nearness)[..., None], 1),)

    def conv(stride: int) -> Formula:
        return lambda x, weights: (dialect.conv2d(x, weights, stride, weights.shape[-1] // 2),)

    def matmul(a: Array, b: Array) -> Results:
        return (a @ b,)

    return {
        "chain": chain,
        "bias_gelu": bias_gelu,
        "black_scholes": black_scholes,
        "adam": adam,
        "softmax": softmax,
        "softmax_vocab": softmax,
        "softmax_narrow": softmax,
        "softmax_columns": lambda x: (dialect.softmax(x, 0),),
        "logsumexp": lambda x: (dialect.logsumexp(x),),
        "residual_rmsnorm": residual_rmsnorm,
        "layernorm_grad": gradients_of(dialect.layer_norm),
        "sum_all": sum_all,
        "sum_columns": sum_columns,
        "transpose_add": transpose_add,
        "stencil": stencil,
        "nbody": nbody,
        "tiny_chain": chain,
        "cumsum": lambda x: (xp.cumsum(x, -1),),
        "sort": lambda x: (dialect.sort(x),),
        "matmul_small": matmul,
        "matmul": matmul,
        "matmul_batched": matmul,
        "linear": lambda x, weights: (x @ weights.T,),
        "linear_gelu": lambda x, weights, bias: bias_gelu(x @ weights.T, bias),
        "attention": lambda *inputs: (dialect.attention(*inputs),),
        "attention_grad": gradients_of(dialect.attention),
        "conv_stem": conv(2),
        "conv_early": conv(1),
        "conv_pointwise": conv(1),
        "conv_strided": conv(2),
        "conv_late": conv(1),
    }
