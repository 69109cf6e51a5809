#!/usr/bin/env python3
"""Prints src/ops/sobol_numbers.hpp, from the copy of Joe and Kuo's table that SciPy installs."""

import textwrap
from pathlib import Path

import numpy as np
import scipy.stats

DIMENSIONS = 1024

TEMPLATE = """\
// Written by tools/derive_sobol_numbers.py. The numbers are the table new-joe-kuo-6.21201, from
// S. Joe and F. Y. Kuo, "Constructing Sobol sequences with better two-dimensional projections"
// (2008). Copyright (c) 2008, Frances Y. Kuo and Stephen Joe, under a BSD licence:
// https://web.maths.unsw.edu.au/~fkuo/sobol/licence
#pragma once

#include <cstdint>

namespace fusile::random {{

inline constexpr int sobol_dimensions = {dimensions};

// clang-format off
/// For each dimension, a primitive polynomial, and then as many initial numbers as its degree.
inline constexpr std::uint16_t sobol_numbers[] = {{
{numbers}
}};
// clang-format on

}}  // namespace fusile::random"""


def main() -> None:
    table = np.load(Path(scipy.stats.__file__).parent / "_sobol_direction_numbers.npz")
    numbers: list[int] = []
    for polynomial, initial in zip(table["poly"][:DIMENSIONS], table["vinit"], strict=False):
        numbers += [polynomial, *initial[: int(polynomial).bit_length() - 1]]
    lines = textwrap.fill(", ".join(map(str, numbers)), 400).replace(" ", "")
    print(TEMPLATE.format(dimensions=DIMENSIONS, numbers=lines))


if __name__ == "__main__":
    main()
