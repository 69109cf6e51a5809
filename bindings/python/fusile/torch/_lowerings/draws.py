"""Random ops. They follow PyTorch's seed, but do not draw the numbers that it would."""

import math
from collections.abc import Callable
from typing import Any

import fusile as fu
from fusile import Array

from .table import Lowering, Result, aten, cast, is_float, lowers, require, wide, widened

DRAWS: set[Lowering] = set()


def _draws(*ops: Any) -> Callable[[Lowering], Lowering]:
    def enter(lowering: Lowering) -> Lowering:
        DRAWS.add(lowering)
        return lowers(*ops)(lowering)

    return enter


def _require_default(generator: Any) -> None:
    require(generator is None, "it has a generator of its own")


@_draws(aten.rand.default, aten.rand_like.default)
def rand(out: Result, *_: Any) -> Array:
    return fu.random.uniform(out.key, out.shape, dtype=out.dtype)


@_draws(aten.uniform.default)
def uniform(out: Result, _: Array, low: float, high: float, generator: Any) -> Array:
    _require_default(generator)
    return fu.random.uniform(out.key, out.shape, dtype=out.dtype, low=low, high=high)


@_draws(aten.randn.default, aten.randn_like.default)
def randn(out: Result, *_: Any) -> Array:
    require(is_float(out.dtype), "of complex numbers")
    return fu.random.normal(out.key, out.shape, widened(out.dtype))


@_draws(aten.normal_functional.default)
def normal(out: Result, _: Array, mean: float, deviation: float, generator: Any) -> Array:
    _require_default(generator)
    return fu.add(mean, deviation * randn(out))


@_draws(aten.normal.Tensor_Tensor, aten.normal.Tensor_float, aten.normal.float_Tensor)
def normal_of_each(out: Result, mean: Any, deviation: Any, generator: Any) -> Any:
    return normal(out, None, mean, deviation, generator)


def _enter_by_quantiles(op: Any, quantile: Callable[..., Array]) -> None:
    @_draws(op)
    def draw(out: Result, _: Array, *parameters: Any) -> Array:
        _require_default(parameters[-1])
        dtype = fu.float64 if out.dtype is fu.float64 else fu.float32
        # Never 0 or 1, whose quantiles are infinite.
        chances = fu.random.uniform(out.key, out.shape, dtype=dtype, low=fu.finfo(dtype).eps / 2)
        return quantile(chances, *parameters[:-1])


_enter_by_quantiles(aten.exponential.default, lambda u, rate: -fu.log(u) / rate)
_enter_by_quantiles(aten.geometric.default, lambda u, p: fu.ceil(fu.log(u) / math.log1p(-p)))
_enter_by_quantiles(aten.log_normal.default, lambda u, mean, s: fu.exp(mean + s * fu.ndtri(u)))
_enter_by_quantiles(aten.cauchy.default, lambda u, x, s: x + s * fu.tan(math.pi * (u - 0.5)))


@_draws(aten.randint.low)
def integers_between(out: Result, low: int, high: int, *_: Any) -> Array:
    return fu.random.integers(out.key, out.shape, low, high)


@_draws(aten.randint.default)
def integers_below(out: Result, high: int, *_: Any) -> Array:
    return fu.random.integers(out.key, out.shape, 0, high)


@_draws(aten.randint_like.low_dtype)
def integers_between_like(out: Result, _: Array, low: int, high: int, *_placement: Any) -> Array:
    return fu.random.integers(out.key, out.shape, low, high)


@_draws(aten.randint_like.default)
def integers_below_like(out: Result, _: Array, high: int, *_placement: Any) -> Array:
    return fu.random.integers(out.key, out.shape, 0, high)


@_draws(aten.randperm.default)
def permutation(out: Result, count: int, *_: Any) -> Array:
    return fu.random.permutation(out.key, fu.arange(count))


@_draws(aten.bernoulli.p, aten.bernoulli.Tensor)
def bernoulli(out: Result, _: Array, chance: Any, generator: Any) -> Array:
    _require_default(generator)
    return fu.random.uniform(out.key, out.shape, dtype=fu.float32) < cast(chance, fu.float32)


@_draws(aten.native_dropout.default)
def dropout(out: Result, x: Array, rate: float, is_training: bool | None) -> tuple[Array, Array]:
    if is_training is False:
        return x, fu.ones(x.shape, dtype=fu.bool)
    is_kept = fu.random.uniform(out.key, x.shape, dtype=fu.float32) >= rate
    return wide(x) * is_kept * (1 / (1 - rate) if rate < 1 else 0), is_kept
