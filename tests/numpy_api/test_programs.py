"""The benchmark's programs, with only their import changed."""

import pytest
from numpy_speed import programs_with, require_same

import fusile as fu

THEIRS, OURS = programs_with("numpy"), programs_with("fusile.numpy")


@pytest.mark.parametrize("transform", [lambda f: f, fu.jit], ids=["plain", "jit"])
@pytest.mark.parametrize("name", THEIRS)
def test_a_program(name, transform):
    reference, given = THEIRS[name](40)
    program, inputs = OURS[name](40)
    require_same(transform(program)(*inputs), reference(*given))
