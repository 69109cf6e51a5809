#!/usr/bin/env python3
"""Derives the constants of the math functions. Needs mpmath.

    tools/derive_coefficients.py > src/kernel/math/coefficients.hpp

Each polynomial is a weighted minimax fit by Remez's exchange on a grid. Float32 coefficients are
rounded from the lowest power up, and after each rounding the rest are fitted again, so that they
make up for it. All arithmetic is mpmath's, so every machine prints the same bits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

from mpmath import mp  # type: ignore[import-untyped]

Real: TypeAlias = Any  # mpmath has no type annotations

mp.prec = 256  # the table of 1 / pi needs 201 bits

FLOAT32_BITS = 24
FLOAT64_BITS = 53
GRID_POINTS = 600  # dozens between neighbouring extremes of the error
MOST_EXCHANGES = 50  # a fit settles in under ten

SINE_FAST_LIMIT = 2**17  # see `largest_reduced_angle`
FLOAT64_SINE_FAST_LIMIT = 2**36  # three parts of pi would serve further still
SHORT_PI_BITS = 12  # and as many for the multiple, a half included, make an exact product
ERF_LIMIT = 4.0625  # erf rounds to 1 from 3.92 on, and here it does with the fit's error too
ERFC_LIMIT = 10.125  # erfc rounds to 0 from 10.06 on
FLOAT64_ERFC_LIMIT = 27.5  # and in float64 from 27.23 on
ERFINV_SPLIT = 4  # in w = -log(1 - x^2), which is below 16 for every float32 below 1
ERFINV_ROOTS = (2, 3.5, 6.125)  # where the float64 pieces end, in sqrt(w), which is below 6.01


def rounded(value: Real, bits: int = FLOAT32_BITS, mode: str = "n") -> Real:
    """`value` with so many significant bits: the nearest ("n"), or the next towards zero ("d")."""
    return mp.fadd(value, 0, prec=bits, rounding=mode)


def split(value: Real, widths: Sequence[int], mode: str = "n") -> list[Real]:
    """Numbers of these widths in bits, largest first, whose sum is close to `value`."""
    parts: list[Real] = []
    for bits in widths:
        parts.append(rounded(value - sum(parts), bits, mode))
    return parts


@dataclass(frozen=True)
class Sample:
    """The polynomial should be `target` at `point`; missing by 1 costs `weight`."""

    point: Real
    target: Real
    weight: Real

    def error(self, coefficients: Sequence[Real]) -> Real:
        return self.weight * (mp.polyval(coefficients[::-1], self.point) - self.target)

    def without_constant(self, constant: Real) -> "Sample":
        """What is asked of q, where the polynomial is constant + point * q(point)."""
        target = (self.target - constant) / self.point
        return Sample(self.point, target, self.weight * abs(self.point))


def level(reference: Sequence[Sample]) -> list[Real]:
    """The polynomial whose errors at these samples are equal in size and alternate in sign."""
    terms = len(reference) - 1
    rows = [
        [sample.point**power for power in range(terms)] + [(-1) ** row / sample.weight]
        for row, sample in enumerate(reference)
    ]
    return list(mp.lu_solve(rows, [sample.target for sample in reference]))[:terms]


def extremes(errors: Sequence[Real], count: int) -> list[int]:
    """The places of `count` peaks that alternate in sign, the highest among them."""

    def size(place: int) -> Real:
        return abs(errors[place])

    runs = groupby(range(len(errors)), key=lambda place: errors[place] > 0)
    peaks = [max(run, key=size) for _, run in runs]
    while len(peaks) > count:
        if len(peaks) == count + 1:
            peaks.pop(0 if size(peaks[0]) < size(peaks[-1]) else -1)
            continue
        lowest = peaks.index(min(peaks, key=size))
        peaks.pop(lowest)
        if 0 < lowest < len(peaks):  # its neighbours now meet, and have one sign
            peaks.remove(min(peaks[lowest - 1 : lowest + 1], key=size))
    return peaks


def minimax(samples: Sequence[Sample], terms: int) -> list[Real]:
    """The coefficients, lowest power first, with the least worst error."""
    # Not the first sample, whose weight can be so small that the first fit says nothing.
    places = [(len(samples) - 1) * (step + 1) // (terms + 1) for step in range(terms + 1)]
    for _ in range(MOST_EXCHANGES):
        coefficients = level([samples[place] for place in places])
        peaks = extremes([sample.error(coefficients) for sample in samples], terms + 1)
        if peaks == places:
            return coefficients
        places = peaks
    raise ArithmeticError("the exchange does not settle")


@dataclass(frozen=True)
class Fit:
    coefficients: list[Real]
    error: Real


def grid(sample_at: Callable[[Real], Sample], low: Real, high: Real) -> list[Sample]:
    # Chebyshev's nodes crowd where the extremes do, and avoid 0, where the targets are 0 / 0.
    nodes = (mp.cospi(mp.mpf(2 * i + 1) / (2 * GRID_POINTS)) for i in range(GRID_POINTS))
    return [sample_at((low + high - (high - low) * node) / 2) for node in nodes]


def fit(sample_at: Callable[[Real], Sample], low: Real, high: Real, terms: int) -> Fit:
    """Float32 coefficients for the samples between `low` and `high`."""
    samples = grid(sample_at, low, high)
    coefficients: list[Real] = []
    rest = samples
    for remaining in range(terms, 0, -1):
        coefficients.append(rounded(minimax(rest, remaining)[0]))
        rest = [sample.without_constant(coefficients[-1]) for sample in rest]
    return Fit(coefficients, max(abs(sample.error(coefficients)) for sample in samples))


def float64_fit(sample_at: Callable[[Real], Sample], low: Real, high: Real, terms: int) -> Fit:
    samples = grid(sample_at, low, high)
    coefficients = [rounded(value, FLOAT64_BITS) for value in minimax(samples, terms)]
    return Fit(coefficients, max(abs(sample.error(coefficients)) for sample in samples))


def both_fits(
    sample_at: Callable[[Real], Sample], low: Real, high: Real, terms: tuple[int, int]
) -> tuple[Fit, Fit]:
    return fit(sample_at, low, high, terms[0]), float64_fit(sample_at, low, high, terms[1])


def exp_fit() -> Fit:
    def sample_at(r: Real) -> Sample:
        return Sample(r, (mp.expm1(r) - r) / r**2, r**2 / mp.exp(r))

    return fit(sample_at, -mp.ln2, mp.ln2, terms=6)


def exp2_fits() -> tuple[Fit, Fit]:
    def sample_at(f: Real) -> Sample:
        return Sample(f, (2**f - 1 - f * mp.ln2) / f**2, f**2 / 2**f)

    return both_fits(sample_at, -0.5, 0.5, terms=(5, 11))


def expm1_fits() -> tuple[Fit, Fit]:
    def sample_at(r: Real) -> Sample:
        return Sample(r, (mp.expm1(r) - r) / r**2, r**2 / abs(mp.expm1(r)))

    return both_fits(sample_at, -mp.ln2 / 2, mp.ln2 / 2, terms=(6, 11))


def log2_ratio_fits() -> tuple[Fit, Fit]:
    def sample_at(s: Real) -> Sample:
        rest = mp.atanh(s) - s - s**3 / 3
        return Sample(s**2, 2 * rest / mp.ln2 / s**5, s**5 * mp.ln2 / 2 / mp.atanh(s))

    return both_fits(sample_at, 0, (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1), terms=(3, 8))


def log_fits() -> tuple[Fit, Fit]:
    def sample_at(f: Real) -> Sample:
        return Sample(f, (mp.log1p(f) - f) / f**2, f**2 / abs(mp.log1p(f)))

    return both_fits(sample_at, mp.sqrt(0.5) - 1, mp.sqrt(2) - 1, terms=(8, 21))


def odd(function: Callable[[Real], Real]) -> Callable[[Real], Sample]:
    """Samples P, where function(r) = r + r^3 P(r^2)."""
    return lambda r: Sample(r**2, (function(r) - r) / r**3, r**3 / function(r))


def largest_reduced_angle() -> Real:
    # x / pi has two roundings, so the nearest multiple of pi can be missed, by more as x grows.
    return mp.pi / 2 + SINE_FAST_LIMIT * mp.ldexp(1, 1 - FLOAT32_BITS)


def largest_float64_angle() -> Real:
    return mp.pi / 4 + FLOAT64_SINE_FAST_LIMIT * mp.ldexp(1, 1 - FLOAT64_BITS)


def sine_fits() -> tuple[Fit, Fit]:
    narrow = fit(odd(mp.sin), 0, largest_reduced_angle(), terms=4)
    return narrow, float64_fit(odd(mp.sin), 0, largest_float64_angle(), terms=6)


def float64_cosine_fit() -> Fit:
    def sample_at(r: Real) -> Sample:
        return Sample(r**2, (mp.cos(r) - 1) / r**2, r**2 / mp.cos(r))

    return float64_fit(sample_at, 0, largest_float64_angle(), terms=7)


def float64_erf_fit() -> Fit:
    def sample_at(x: Real) -> Sample:
        return Sample(x**2, mp.erf(x) / x - 1, x / mp.erf(x))

    return float64_fit(sample_at, 0, 1, terms=12)


def erf_fit() -> Fit:
    # In the tail the fourth power is far from linear in P's error, so the weight is the slope of
    # a chord: the one that moves erf by about as much as the fit will.
    chord = mp.ldexp(1, -FLOAT32_BITS - 2)

    def sample_at(x: Real) -> Sample:
        root = mp.root(mp.erfc(x), 4)
        slope = chord / (mp.root(mp.erfc(x) + chord, 4) - root)
        return Sample(x, 4 * (1 - root) / x - 1, slope * x / 4 / mp.erf(x))

    return fit(sample_at, 0, ERF_LIMIT, terms=10)


def erfc_fit() -> Fit:
    def sample_at(u: Real) -> Sample:
        x = 2 * u / (1 - u)
        scaled = mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)
        return Sample(u, (scaled - 1) / u, u / scaled)

    return fit(sample_at, 0, ERFC_LIMIT / (ERFC_LIMIT + 2), terms=10)


def float64_erfc_fit() -> Fit:
    def sample_at(u: Real) -> Sample:
        x = 4 * u / (1 - u)
        scaled = mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)
        return Sample(u - mp.mpf(0.375), (scaled - 1) / u, u / scaled)

    return float64_fit(sample_at, 0, FLOAT64_ERFC_LIMIT / (FLOAT64_ERFC_LIMIT + 4), terms=22)


def erfinv_centre_fit() -> Fit:
    def sample_at(w: Real) -> Sample:
        x = mp.sqrt(-mp.expm1(-w))
        return Sample(w, mp.erfinv(x) / x - 1, x / mp.erfinv(x))

    return fit(sample_at, 0, ERFINV_SPLIT, terms=9)


def erfinv_tail_fit() -> Fit:
    def sample_at(s: Real) -> Sample:
        y = mp.erfinv(mp.sqrt(-mp.expm1(-s * s)))
        return Sample(s - 3, y - s, 1 / y)

    return fit(sample_at, mp.sqrt(ERFINV_SPLIT), 4, terms=10)


def float64_erfinv_centre_fit() -> Fit:
    def sample_at(w: Real) -> Sample:
        x = mp.sqrt(-mp.expm1(-w))
        return Sample(w - 1, mp.erfinv(x) / x - 1, x / mp.erfinv(x))

    return float64_fit(sample_at, 0, ERFINV_SPLIT, terms=21)


def float64_erfinv_tail_fit(piece: int, middle: int) -> Fit:
    def sample_at(s: Real) -> Sample:
        y = mp.erfinv(mp.sqrt(-mp.expm1(-s * s)))
        return Sample(s - middle, y - s, 1 / y)

    return float64_fit(sample_at, ERFINV_ROOTS[piece], ERFINV_ROOTS[piece + 1], terms=23)


def literal(value: Real) -> str:
    """In C++'s hexadecimal form, which is exact."""
    digits, exponent = float(value).hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}"


def scalar(name: str, value: Real) -> str:
    return f"inline constexpr double {name} = {literal(value)};"


def rows(items: Sequence[str]) -> str:
    lines = (", ".join(items[first : first + 3]) for first in range(0, len(items), 3))
    return "{" + ",\n     ".join(lines) + "}"


def table(name: str, comment: str, narrow: Sequence[Real], wide: Sequence[Real] = ()) -> str:
    lists = ",\n    ".join(rows([*map(literal, values)]) for values in (narrow, wide))
    return f"\n/// {comment}\ninline constexpr Table {name} = {{\n    {lists}}};"


def pair(name: str, formula: str, value: Real) -> str:
    parts = (split(value, [bits] * 2) for bits in (FLOAT32_BITS, FLOAT64_BITS))
    return table(name, f"Their sum is {formula}.", *parts)


def polynomial(name: str, formula: str, narrow: Fit | None, wide: Fit | None = None) -> str:
    errors = " and ".join(f"{float(each.error):.1e}" for each in (narrow, wide) if each)
    lists = (each.coefficients if each else [] for each in (narrow, wide))
    return table(name, f"{formula}, to {errors}.", *lists)


def inverse_pi_words() -> list[str]:
    words, whole_bits = 7, 23
    bits = int(mp.floor(mp.ldexp(1 / mp.pi, 32 * words - whole_bits)))
    return [f"0x{(bits >> 32 * word) & 0xFFFFFFFF:08X}U" for word in reversed(range(words))]


def header() -> str:
    full, wide = FLOAT32_BITS, FLOAT64_BITS
    lines = [
        "// Generated by tools/derive_coefficients.py. Do not edit.",
        "//",
        "// Polynomials list their lowest power first. Errors are relative, in exact arithmetic.",
        "#pragma once",
        "",
        "#include <array>",
        "",
        '#include "kernel/math/table.hpp"',
        "",
        "// clang-format off",
        "namespace fusile::lang::math::coefficients {",
        "",
        scalar("ln2", mp.ln2),
        scalar("inverse_ln2", 1 / mp.ln2),
        scalar("inverse_pi", 1 / mp.pi),
        scalar("sqrt_half", mp.sqrt(0.5)),
        "",
        "/// Where the ranges that the polynomials were fitted for end.",
        scalar("sine_fast_limit", SINE_FAST_LIMIT),
        scalar("float64_sine_fast_limit", FLOAT64_SINE_FAST_LIMIT),
        scalar("short_pi_limit", 2**SHORT_PI_BITS),
        scalar("erf_limit", ERF_LIMIT),
        scalar("erfc_limit", ERFC_LIMIT),
        scalar("float64_erfc_limit", FLOAT64_ERFC_LIMIT),
        scalar("erfinv_split", ERFINV_SPLIT),
        scalar("erfinv_far_root", ERFINV_ROOTS[1]),
        "",
        "/// The bits of 1 / pi, from the one worth 2^22 down.",
        f"inline constexpr std::array inverse_pi_words =\n    {rows(inverse_pi_words())};",
        pair("ln2_parts", "ln 2", mp.ln2),
        pair("log2_e_parts", "log2(e)", 1 / mp.ln2),
        pair("third_log2_e_parts", "log2(e) / 3", 1 / mp.ln2 / 3),
        pair("log10_e_parts", "log10(e)", 1 / mp.ln10),
        pair("log10_2_parts", "log10(2)", mp.log10(2)),
        table(
            "short_ln2_parts",
            "Their sum is ln 2. The first is short, so that its product with an exponent is exact.",
            split(mp.ln2, [full - 8, full]),
            split(mp.ln2, [wide - 11, wide]),
        ),
        pair("pi_parts", "pi", mp.pi),
        table(
            "positive_pi_parts",
            "Their sum is pi. With one sign, subtracting zero times each leaves -0 as it is.",
            split(mp.pi, [full] * 3, mode="d"),
            split(mp.pi, [wide] * 3, mode="d"),
        ),
        table(
            "short_pi_parts",
            "Their sum is pi. Up to short_pi_limit, their multiples need no fused multiply-add.",
            split(mp.pi, [SHORT_PI_BITS] * 4 + [full], mode="d"),
        ),
        polynomial("exp", "exp(r) = 1 + r + r^2 P(r) for |r| <= ln 2", exp_fit()),
        polynomial("exp2", "2^f = 1 + f ln 2 + f^2 P(f) for |f| <= 1/2", *exp2_fits()),
        polynomial("expm1", "expm1(r) = r + r^2 P(r) for |r| <= ln(2) / 2", *expm1_fits()),
        polynomial("log", "log(1 + f) = f + f^2 P(f) for 1/2 <= (1 + f)^2 <= 2", *log_fits()),
        polynomial(
            "log2_ratio",
            "2 log2(e) (atanh(s) - s - s^3 / 3) = s^5 P(s^2) up to s = 0.172",
            *log2_ratio_fits(),
        ),
        polynomial(
            "tanh",
            "tanh(r) = r + r^3 P(r^2) for |r| <= ln(2) / 4",
            *both_fits(odd(mp.tanh), 0, mp.ln2 / 4, terms=(3, 6)),
        ),
        polynomial(
            "sine", "sin(r) = r + r^3 P(r^2) just past pi / 2, or pi / 4 in float64", *sine_fits()
        ),
        polynomial(
            "cosine", "cos(r) = 1 + r^2 P(r^2) just past pi / 4", None, float64_cosine_fit()
        ),
        polynomial(
            "tangent",
            "tan(r) = r + r^3 P(r^2) just past pi / 4",
            fit(odd(mp.tan), 0, largest_reduced_angle() / 2, terms=6),
        ),
        polynomial(
            "asin",
            "asin(r) = r + r^3 P(r^2) for |r| <= 1/2",
            *both_fits(odd(mp.asin), 0, 0.5, terms=(5, 12)),
        ),
        polynomial(
            "atan",
            "atan(r) = r + r^3 P(r^2) for |r| <= 1",
            *both_fits(odd(mp.atan), 0, 1, terms=(8, 20)),
        ),
        polynomial("erf", "erf(x) = 1 - (1 - (x + x P(x)) / 4)^4 from 0 to erf_limit", erf_fit()),
        polynomial("erf_centre", "erf(x) = x + x P(x^2) for |x| <= 1", None, float64_erf_fit()),
        polynomial(
            "erfc",
            "erfc(x) = exp(-x^2) (1 + u P) / (1 + 2x), with u as `erfc` has it",
            erfc_fit(),
            float64_erfc_fit(),
        ),
        polynomial(
            "erfinv_centre",
            "erfinv(x) = x + x P(w), or P(w - 1) in float64, w = -log(1 - x^2)",
            erfinv_centre_fit(),
            float64_erfinv_centre_fit(),
        ),
        polynomial(
            "erfinv_tail",
            "erfinv(x) = s + P(s - 3), s^2 = w, beyond erfinv_split",
            erfinv_tail_fit(),
            float64_erfinv_tail_fit(0, 3),
        ),
        polynomial(
            "erfinv_far_tail",
            "erfinv(x) = s + P(s - 5) beyond erfinv_far_root",
            None,
            float64_erfinv_tail_fit(1, 5),
        ),
        "",
        "}  // namespace fusile::lang::math::coefficients",
        "// clang-format on",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(header())
