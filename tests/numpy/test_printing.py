import ml_dtypes
import numpy as np
import pytest

FLOATS = [np.float16, np.float32, np.float64, ml_dtypes.bfloat16]
SHAPES = [(), (0,), (2, 0), (1,), (3,), (40,), (4, 5), (2, 30), (2, 3, 13), (1,) * 31 + (3,)]
LARGE_SHAPES = [(1000,), (1001,), (200, 6), (7, 150), (8, 2, 7, 9), (2,) * 10, (1,) * 30 + (40, 40)]


@pytest.fixture
def expect_numpy_text(cpu):
    def expect(arrays):
        for array in arrays:
            is_bfloat16 = array.dtype == ml_dtypes.bfloat16
            assert cpu.to_string(array) == str(array.astype(np.float32) if is_bfloat16 else array)

    return expect


def narrowed(values, dtype):
    with np.errstate(over="ignore"):
        return np.asarray(values).astype(dtype)


def random_floats(rng, shape, dtype):
    signs = rng.choice([1, rng.choice([1, -1])], shape)
    values = signs * 10 ** rng.uniform(0, rng.choice([1, 1, 3, 8]), shape)
    values = np.round(values, rng.choice([0, 1, 3, 15]))
    values *= 10.0 ** rng.choice([0, 0, 0, rng.integers(-9, 9), rng.integers(-320, 300)])
    special = rng.choice([0, -0.0, np.nan, np.inf, -np.inf], shape)
    return narrowed(np.where(rng.random(shape) < rng.choice([0, 0, 0.2]), special, values), dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_random_floats(expect_numpy_text, dtype):
    rng = np.random.default_rng(1)
    expect_numpy_text([random_floats(rng, s, dtype) for s in SHAPES * 40 + LARGE_SHAPES * 3])


@pytest.mark.parametrize("dtype", "fd")
def test_random_complex_numbers(expect_numpy_text, dtype):
    rng = np.random.default_rng(3)

    def random_array(shape):
        parts = np.stack([random_floats(rng, shape, dtype) for _ in range(2)], -1)
        return parts.view(dtype.upper())[..., 0]

    expect_numpy_text([random_array(shape) for shape in SHAPES * 20 + LARGE_SHAPES])


@pytest.mark.parametrize("dtype", "?bhilBHIL")
def test_random_integers_and_bools(expect_numpy_text, dtype):
    rng = np.random.default_rng(2)

    def random_array(shape):
        bits = rng.integers(-(2**63), 2**63, shape) >> rng.integers(64)
        return narrowed(bits % 2 if dtype == "?" else bits, dtype)

    expect_numpy_text([random_array(shape) for shape in SHAPES * 5 + LARGE_SHAPES])


@pytest.mark.parametrize("dtype", FLOATS[:3])
def test_values_at_the_switches_of_notation(expect_numpy_text, dtype):
    edges = narrowed([1e-4, 1e-3, 1, 1e3, 1e6, 1e8, 1e16, 1e100, 1e-100, 0, np.inf], dtype)
    values = [*edges, *np.nextafter(edges, dtype(0)), *np.nextafter(edges, dtype(np.inf))]
    expect_numpy_text([np.array(x, dtype) for v in values for x in (v, -v, [v], [v, 1])])


@pytest.mark.parametrize("dtype", FLOATS[:3])
def test_powers_of_two(expect_numpy_text, dtype):
    """Their neighbours are at unequal distances, which a search for the fewest digits can miss."""
    powers = narrowed(2.0 ** np.arange(-150, 128), dtype)
    expect_numpy_text([np.array(x, dtype) for power in powers for x in (power, [power])])


def test_every_positive_float16(expect_numpy_text):
    expect_numpy_text(list(np.arange(1 << 15, dtype=np.uint16).view(np.float16).reshape(-1, 128)))
