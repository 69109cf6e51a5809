"""Dims: their arithmetic beside Python's integers, and what they refuse."""

import inspect
import math

import numpy as np
import pytest

import fusile as fu

N, M = fu.Dim("n", max=100), fu.Dim("m", min=2, max=9)
EXPRESSIONS = """n + m; n - 2 * m; 7 - n; -n * m; n // m; n % m; (n - 20) // m; (n - 20) % 3
    -n // 8; -(-n // 8); n // -3; n % -m; 100 // n; 5 % n; n**2; abs(m - n); np.int64(3) * n
    n - np.int32(4); math.prod([n, m, 2]); n / m; 1 / n; n**-0.5; 2.5 * n; n - 0.5; 0.5**m
    n // 1.5; divmod(n - 9, m)[0]; divmod(n, 4)[1]"""


def test_arithmetic_is_pythons(device):
    expressions = [each.strip() for each in EXPRESSIONS.replace("\n", ";").split(";")]

    def evaluated(x):
        sizes = dict(zip("nm", x.shape, strict=True))
        return {each: eval(each, globals(), sizes) for each in expressions}

    graph = fu.export(evaluated, fu.Spec((N, M)))
    for shape in (1, 2), (17, 5), (40, 9):
        found = {each: x.item() for each, x in graph(fu.zeros(shape)).items()}
        expected = evaluated(np.zeros(shape))
        assert found == pytest.approx(expected, rel=1e-6)
        assert all(type(found[x]) is float for x in found if type(expected[x]) is float)


def test_a_size_that_cancels_is_an_integer():
    for found, expected in [(N - N, 0), (6 * N // (2 * N), 3), (4 * N % 2, 0), (N**0, 1)]:
        assert type(found) is int and found == expected
    assert (N + M).bounds == (3, 109) and fu.Dim("k", min=0).bounds == (0, None)
    assert repr(2 * N * M + 1) == "2 * m * n + 1"
    assert fu.Dim.min(M, 10) == M and fu.Dim.max(M, 10) == 10
    assert {N + 1: "found"}[1 + N] == "found"


def test_comparisons_that_bounds_settle():
    assert N and N > 0 and M <= 9 and N + 1 > N and N != N + 1 and N * M == M * N
    assert not (M < 2 or M == 1 or N in (None, "n", 0))


@pytest.mark.parametrize(
    "read",
    [
        lambda x: int(x.shape[0]),
        lambda x: float(x.size),
        lambda x: range(x.shape[0]),
        lambda x: len(x),
        lambda x: list(x),
        lambda x: [0] * x.shape[0],
        lambda x: math.sqrt(x.shape[0]),
        lambda x: np.zeros(x.shape),
        lambda x: x.shape[0] > 5,
        lambda x: x.shape[0] == x.shape[1],
        lambda x: max(x.shape),
        lambda x: bool(x.shape[0] - 1),
        lambda x: fu.unstack(x),
    ],
)
def test_nothing_is_specialised_in_silence(read):
    line = inspect.getsourcelines(read)[1]
    with pytest.raises(fu.ShapeError, match=rf"test_sizes\.py:{line}: .*when the graph is run"):
        fu.export(read, fu.Spec((N, M)))


def test_mistakes():
    with pytest.raises(ValueError, match="is no name"):
        fu.Dim("a size")
    with pytest.raises(ValueError, match="cannot go from 5 to 4"):
        fu.Dim("n", min=5, max=4)
    with pytest.raises(ZeroDivisionError):
        N // 0
    with pytest.raises(fu.ShapeError, match="the sign of the divisor"):
        N // (N - 5)
    with pytest.raises(TypeError):
        N + "1"
    with pytest.raises(TypeError):
        fu.Spec((N, 1.5))


def test_a_size_takes_the_dtype_of_the_array_that_it_meets(device):
    def scaled(x):
        n = x.shape[0]
        return x / n, n * x, x * n**-0.5, fu.full_like(x, n), fu.where(x < n, x, n)

    x = np.float16([1, 2, 8, 16])
    found = fu.export(scaled, fu.Spec((N,), fu.float16))(x)
    for y, expected in zip(found, [x / 4, x * 4, x / 2, [4] * 4, [1, 2, 4, 4]], strict=True):
        np.testing.assert_array_equal(np.asarray(y), np.float16(expected), strict=True)
