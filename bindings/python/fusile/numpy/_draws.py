"""The distributions that can be drawn on the device, each from a key and NumPy's arguments."""

import math
from collections.abc import Callable
from typing import Any

import fusile as fu

from .._core import Array
from ._array import ArrayLike, DTypeLike, asarray, refuse, shape_of, supported

_Shape = tuple[int, ...]


def _shape(size: Any, *parameters: ArrayLike) -> _Shape:
    if size is not None:
        return shape_of(size)
    return fu.broadcast_shapes((), *(asarray(x).shape for x in parameters))


def _float(x: ArrayLike) -> Array:
    return asarray(x, float)


def random(key: Array, size: Any = None, dtype: DTypeLike = None) -> Array:
    return fu.random.uniform(key, _shape(size), supported(dtype))


def standard_normal(key: Array, size: Any = None, dtype: DTypeLike = None) -> Array:
    return fu.random.normal(key, _shape(size), supported(dtype))


def standard_exponential(key: Array, size: Any = None, dtype: DTypeLike = None) -> Array:
    return fu.random.exponential(key, _shape(size), supported(dtype))


def uniform(key: Array, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Any = None) -> Array:
    return random(key, _shape(size, low, high)) * (_float(high) - _float(low)) + _float(low)


def normal(key: Array, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None) -> Array:
    return standard_normal(key, _shape(size, loc, scale)) * _float(scale) + _float(loc)


def lognormal(key: Array, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Any = None) -> Array:
    return fu.exp(normal(key, mean, sigma, size))


def exponential(key: Array, scale: ArrayLike = 1.0, size: Any = None) -> Array:
    return standard_exponential(key, _shape(size, scale)) * _float(scale)


def gamma(key: Array, shape: ArrayLike, scale: ArrayLike = 1.0, size: Any = None) -> Array:
    return fu.random.gamma(key, _float(shape), _shape(size, shape, scale)) * _float(scale)


def chisquare(key: Array, df: ArrayLike, size: Any = None) -> Array:
    return gamma(key, _float(df) / 2, 2.0, size)


def beta(key: Array, a: ArrayLike, b: ArrayLike, size: Any = None) -> Array:
    first, second = fu.unstack(fu.random.split(key))
    x = gamma(first, a, size=_shape(size, a, b))
    return x / (x + gamma(second, b, size=x.shape))


def poisson(key: Array, lam: ArrayLike = 1.0, size: Any = None) -> Array:
    return fu.random.poisson(key, _float(lam), _shape(size, lam)).astype(fu.int64)


def binomial(key: Array, n: ArrayLike, p: ArrayLike, size: Any = None) -> Array:
    return fu.random.binomial(key, asarray(n, int), _float(p), _shape(size, n, p)).astype(fu.int64)


def integers(
    key: Array,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: DTypeLike = int,
    endpoint: bool = False,
) -> Array:
    low, high = (0, low) if high is None else (low, high)
    return fu.random.integers(key, _shape(size), int(low), int(high) + endpoint, supported(dtype))


def permutation(key: Array, x: ArrayLike, axis: int = 0) -> Array:
    return fu.random.permutation(key, int(x) if asarray(x).ndim == 0 else asarray(x), axis)


def choice(
    key: Array, a: ArrayLike, size: Any = None, replace: bool = True, p: ArrayLike = None
) -> Array:
    population, shape = asarray(a), _shape(size)
    count = int(population) if population.ndim == 0 else len(population)
    if not replace:
        if p is not None:
            refuse("choice with p and without replacement under a transform")
        places = permutation(key, count)[: math.prod(shape)].reshape(shape)
    elif p is None:
        places = integers(key, count, size=shape)
    else:
        bounds = fu.cumulative_sum(_float(p))
        places = fu.searchsorted(bounds[:-1], random(key, shape) * bounds[-1], side="right")
    return places if population.ndim == 0 else population[places]


ON_DEVICE: dict[str, Callable[..., Array]] = {
    draw.__name__: draw
    for draw in (
        beta, binomial, chisquare, choice, exponential, gamma, integers, lognormal, normal,
        permutation, poisson, random, standard_exponential, standard_normal, uniform,
    )
} | {
    "randint": integers,
    "random_sample": random,
    "rand": lambda key, *shape: random(key, shape),
    "randn": lambda key, *shape: standard_normal(key, shape),
}  # fmt: skip
