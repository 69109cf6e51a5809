"""Special functions and orthogonal polynomials."""

import math
from collections.abc import Callable
from typing import Any

import fusile as fu
from fusile import Array

from .table import Result, aten, cast, lowers, require, wide

# B(2k) / (2k)!, of the Bernoulli numbers.
_EULER_MACLAURIN = [
    1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160, -691 / 1307674368000, 1 / 74724249600,
]  # fmt: skip


@lowers(aten.special_erfcx)
def scaled_erfc(_: Result, given: Array) -> Array:
    x = cast(given, fu.float64)
    # Far out, the product would overflow, and the asymptotic series has converged.
    series = fu.ones_like(x)
    for k in range(8, 0, -1):
        series = 1 - (k - 0.5) / (x * x) * series
    return fu.where(x < 25, fu.exp(x * x) * fu.erfc(x), series / (x * math.sqrt(math.pi)))


def _zeta(s: Array, q: Array) -> Array:
    """Hurwitz's: terms are summed until their base is large, and a series gives the rest."""
    s, q = fu.broadcast_arrays(s, q)
    is_pole = (s == 1) | ((q <= 0) & (q == fu.floor(q)))
    is_defined = (s > 1) & ((q > 0) | (s == fu.floor(s))) & ~is_pole & (q > -fu.inf)
    end = fu.where(is_defined, fu.maximum(q + 10, 15), -fu.inf)

    def add_term(state: tuple[Array, Array]) -> tuple[Array, Array]:
        total, base = state
        return fu.where(base < end, total + base**-s, total), fu.where(base < end, base + 1, base)

    # Past 2^40 a step of one might not move the base, and the series alone is exact.
    end = fu.where(fu.abs(q) < 2**40, end, -fu.inf)
    total, base = fu.while_loop(lambda x: fu.any(x[1] < end), add_term, (fu.zeros_like(s), q))
    power = base**-s
    total = total + power * (base / (s - 1) + 0.5)
    factor = power * s / base
    for k, weight in enumerate(_EULER_MACLAURIN):
        total = total + weight * factor
        factor = factor * (s + 2 * k + 1) * (s + 2 * k + 2) / (base * base)
    return fu.where(is_pole & (s >= 1), fu.inf, fu.where(is_defined, total, fu.nan))


@lowers(aten.special_zeta)
def zeta(_: Result, s: Any, q: Any) -> Array:
    return _zeta(cast(s, fu.float64), cast(q, fu.float64))


@lowers(aten.polygamma)
def polygamma(out: Result, order: int, x: Array) -> Array:
    if order == 0:
        return fu.digamma(wide(cast(x, out.dtype)))
    return (-1.0) ** (order + 1) * math.factorial(order) * zeta(out, order + 1, x)


@lowers(aten.frexp)
def frexp(_: Result, given: Array) -> tuple[Array, Array]:
    require(given.dtype is not fu.float64, "in float64")
    x = cast(given, fu.float64)  # where none of them is subnormal
    is_ordinary = fu.isfinite(x) & (x != 0)
    exponent = fu.where(is_ordinary, ((fu.bitcast(x, fu.int64) >> 52) & 0x7FF) - 1022, 0)
    return x * fu.bitcast((1023 - exponent) << 52, fu.float64), exponent


# The polynomial after those of degrees k - 1 and k.
_Recurrence = Callable[[Array, Array, Array, Array], Array]


def _enter_polynomials(op: Any, first: Callable[[Array], Array], step: _Recurrence) -> None:
    @lowers(op)
    def polynomial(out: Result, point: Any, degree: Any) -> Array:
        x = fu.broadcast_to(cast(point, fu.float64), out.shape)
        n = fu.trunc(cast(degree, fu.float64))

        def is_unfinished(k: Array, value: Array) -> Array:
            return (k < n) & ~fu.isnan(value)

        def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
            k, earlier, value = state
            return k + 1, value, fu.where(k < n, step(x, k, earlier, value), value)

        start = cast(1, fu.float64), fu.ones_like(x), first(x)
        *_, value = fu.while_loop(lambda s: fu.any(is_unfinished(s[0], s[2])), advance, start)
        return fu.where(n < 0, 0, fu.where(n == 0, 1, value))


_POLYNOMIALS: dict[str, tuple[Callable[[Array], Array], _Recurrence]] = {
    "hermite_polynomial_h": (lambda x: 2 * x, lambda x, k, p, q: 2 * (x * q - k * p)),
    "hermite_polynomial_he": (lambda x: x, lambda x, k, p, q: x * q - k * p),
    "laguerre_polynomial_l": (
        lambda x: 1 - x,
        lambda x, k, p, q: ((2 * k + 1 - x) * q - k * p) / (k + 1),
    ),
    "legendre_polynomial_p": (
        lambda x: x,
        lambda x, k, p, q: ((2 * k + 1) * x * q - k * p) / (k + 1),
    ),
}
for _name, (_first, _step) in _POLYNOMIALS.items():
    _enter_polynomials(getattr(aten, f"special_{_name}"), _first, _step)


def _enter_chebyshev(kind: str, slope: int, offset: int) -> None:
    plain = getattr(aten, f"special_chebyshev_polynomial_{kind}")
    shifted = getattr(aten, f"special_shifted_chebyshev_polynomial_{kind}")
    _enter_polynomials(plain, lambda x: slope * x + offset, lambda x, _, p, q: 2 * x * q - p)
    _enter_polynomials(
        shifted, lambda x: slope * (2 * x - 1) + offset, lambda x, _, p, q: (4 * x - 2) * q - p
    )


for _kind in ("t", 1, 0), ("u", 2, 0), ("v", 2, -1), ("w", 2, 1):
    _enter_chebyshev(*_kind)
