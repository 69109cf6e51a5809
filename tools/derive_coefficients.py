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
SHORT_PI_BITS = 12  # and as many for the multiple, a half included, make an exact product
ERF_LIMIT = 4.0625  # erf rounds to 1 from 3.92 on, and here it does with the fit's error too
ERFC_LIMIT = 10.125  # erfc rounds to 0 from 10.06 on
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


def exp_fit() -> Fit:
    def sample_at(r: Real) -> Sample:
        return Sample(r, (mp.expm1(r) - r) / r**2, r**2 / mp.exp(r))

    return fit(sample_at, -mp.ln2, mp.ln2, terms=6)


def exp2_fit() -> Fit:
    def sample_at(f: Real) -> Sample:
        return Sample(f, (2**f - 1 - f * mp.ln2) / f**2, f**2 / 2**f)

    return fit(sample_at, -0.5, 0.5, terms=5)


def expm1_fit() -> Fit:
    def sample_at(r: Real) -> Sample:
        return Sample(r, (mp.expm1(r) - r) / r**2, r**2 / abs(mp.expm1(r)))

    return fit(sample_at, -mp.ln2 / 2, mp.ln2 / 2, terms=6)


def log2_ratio_fit() -> Fit:
    def sample_at(s: Real) -> Sample:
        rest = mp.atanh(s) - s - s**3 / 3
        return Sample(s**2, 2 * rest / mp.ln2 / s**5, s**5 * mp.ln2 / 2 / mp.atanh(s))

    return fit(sample_at, 0, (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1), terms=3)


def log_fit() -> Fit:
    def sample_at(f: Real) -> Sample:
        return Sample(f, (mp.log1p(f) - f) / f**2, f**2 / abs(mp.log1p(f)))

    return fit(sample_at, mp.sqrt(0.5) - 1, mp.sqrt(2) - 1, terms=8)


def odd_fit(function: Callable[[Real], Real], high: Real, terms: int) -> Fit:
    """P, where function(r) = r + r^3 P(r^2)."""

    def sample_at(r: Real) -> Sample:
        return Sample(r**2, (function(r) - r) / r**3, r**3 / function(r))

    return fit(sample_at, 0, high, terms)


def largest_reduced_angle() -> Real:
    # x / pi has two roundings, so the nearest multiple of pi can be missed, by more as x grows.
    return mp.pi / 2 + SINE_FAST_LIMIT * mp.ldexp(1, 1 - FLOAT32_BITS)


def sine_fit() -> Fit:
    return odd_fit(mp.sin, largest_reduced_angle(), terms=4)


def tangent_fit() -> Fit:
    return odd_fit(mp.tan, largest_reduced_angle() / 2, terms=6)


def tanh_fit() -> Fit:
    return odd_fit(mp.tanh, mp.ln2 / 4, terms=3)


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


def literal(value: Real, suffix: str = "F") -> str:
    """In C++'s hexadecimal form, which is exact."""
    digits, exponent = float(value).hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}{suffix}"


def scalar(name: str, value: Real) -> str:
    return f"inline constexpr float {name} = {literal(rounded(value))};"


def array(name: str, comment: str, items: Sequence[str]) -> str:
    # An empty comment after each item makes clang-format keep one to a line.
    rows = "".join(f"    {item + ',':<{max(map(len, items)) + 1}}  //\n" for item in items)
    return f"\n/// {comment}\ninline constexpr std::array {name} = {{\n{rows}}};"


def floats(name: str, comment: str, values: Sequence[Real]) -> str:
    return array(name, comment, [literal(value) for value in values])


def pair(name: str, formula: str, value: Real) -> str:
    return floats(name, f"Their sum is {formula}.", split(value, [FLOAT32_BITS] * 2))


def polynomial(name: str, formula: str, result: Fit, suffix: str = "F") -> str:
    items = [literal(value, suffix) for value in result.coefficients]
    return array(name, f"{formula}, to {float(result.error):.1e}.", items)


def inverse_pi_words() -> list[str]:
    words, whole_bits = 7, 23
    bits = int(mp.floor(mp.ldexp(1 / mp.pi, 32 * words - whole_bits)))
    return [f"0x{(bits >> 32 * word) & 0xFFFFFFFF:08X}U" for word in reversed(range(words))]


def header() -> str:
    full = FLOAT32_BITS
    lines = [
        "// Generated by tools/derive_coefficients.py. Do not edit.",
        "//",
        "// Polynomials list their lowest power first. Errors are relative, in exact arithmetic.",
        "#pragma once",
        "",
        "#include <array>",
        "",
        "namespace fusile::lang::math::coefficients {",
        "",
        scalar("ln2", mp.ln2),
        scalar("inverse_ln2", 1 / mp.ln2),
        scalar("inverse_pi", 1 / mp.pi),
        scalar("sqrt_half", mp.sqrt(0.5)),
        "",
        "/// Where the ranges that the polynomials were fitted for end.",
        scalar("sine_fast_limit", SINE_FAST_LIMIT),
        scalar("short_pi_limit", 2**SHORT_PI_BITS),
        scalar("erf_limit", ERF_LIMIT),
        scalar("erfc_limit", ERFC_LIMIT),
        scalar("erfinv_split", ERFINV_SPLIT),
        scalar("erfinv_far_root", ERFINV_ROOTS[1]),
        pair("ln2_parts", "ln 2", mp.ln2),
        pair("log2_e_parts", "log2(e)", 1 / mp.ln2),
        pair("third_log2_e_parts", "log2(e) / 3", 1 / mp.ln2 / 3),
        pair("log10_e_parts", "log10(e)", 1 / mp.ln10),
        pair("log10_2_parts", "log10(2)", mp.log10(2)),
        floats(
            "ln4_parts",
            "Their sum is ln 4. The first is short, so that its product with 8 bits is exact.",
            split(2 * mp.ln2, [full - 8, full]),
        ),
        pair("pi_parts", "pi", mp.pi),
        floats(
            "positive_pi_parts",
            "Their sum is pi. With one sign, subtracting zero times each leaves -0 as it is.",
            split(mp.pi, [full] * 3, mode="d"),
        ),
        floats(
            "short_pi_parts",
            "Their sum is pi. Up to short_pi_limit, their multiples need no fused multiply-add.",
            split(mp.pi, [SHORT_PI_BITS] * 4 + [full], mode="d"),
        ),
        array(
            "inverse_pi_words",
            "The bits of 1 / pi, from the one worth 2^22 down.",
            inverse_pi_words(),
        ),
        polynomial("exp", "exp(r) = 1 + r + r^2 P(r) for |r| <= ln 2", exp_fit()),
        polynomial("log", "log(1 + f) = f + f^2 P(f) for sqrt(1/2) <= 1 + f <= sqrt(2)", log_fit()),
        polynomial("sine", "sin(r) = r + r^3 P(r^2) for |r| to just past pi / 2", sine_fit()),
        polynomial("tanh", "tanh(r) = r + r^3 P(r^2) for |r| <= ln(2) / 4", tanh_fit()),
        polynomial("erf", "erf(x) = 1 - (1 - (x + x P(x)) / 4)^4 from 0 to erf_limit", erf_fit()),
        polynomial("exp2", "2^f = 1 + f ln 2 + f^2 P(f) for |f| <= 1/2", exp2_fit()),
        polynomial("expm1", "expm1(r) = r + r^2 P(r) for |r| <= ln(2) / 2", expm1_fit()),
        polynomial(
            "log2_ratio",
            "log2((1 + s) / (1 - s)) = 2 log2(e) (s + s^3 / 3) + s^5 P(s^2) to s = 0.172",
            log2_ratio_fit(),
        ),
        polynomial("tangent", "tan(r) = r + r^3 P(r^2) for |r| to just past pi / 4", tangent_fit()),
        polynomial("asin", "asin(r) = r + r^3 P(r^2) for |r| <= 1/2", odd_fit(mp.asin, 0.5, 5)),
        polynomial("atan", "atan(r) = r + r^3 P(r^2) for |r| <= 1", odd_fit(mp.atan, 1, 8)),
        polynomial(
            "erfc", "erfc(x) = exp(-x^2) (1 + u P(u)) / (1 + 2x), u = x / (x + 2)", erfc_fit()
        ),
        polynomial(
            "erfinv_centre",
            "erfinv(x) = x + x P(w) for w = -log(1 - x^2) up to erfinv_split",
            erfinv_centre_fit(),
        ),
        polynomial("erfinv_tail", "erfinv(x) = s + P(s - 3), s^2 = w, beyond", erfinv_tail_fit()),
        polynomial(
            "float64_erfinv_centre",
            "erfinv(x) = x + x P(w - 1) up to erfinv_split",
            float64_erfinv_centre_fit(),
            suffix="",
        ),
        polynomial(
            "float64_erfinv_tail",
            "erfinv(x) = s + P(s - 3) up to erfinv_far_root",
            float64_erfinv_tail_fit(0, 3),
            suffix="",
        ),
        polynomial(
            "float64_erfinv_far_tail",
            "erfinv(x) = s + P(s - 5) beyond",
            float64_erfinv_tail_fit(1, 5),
            suffix="",
        ),
        "",
        "}  // namespace fusile::lang::math::coefficients",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(header())
