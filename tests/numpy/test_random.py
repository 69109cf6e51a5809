import numpy as np
import pytest
import scipy.special
import scipy.stats
from remote import FLOATS, bfloat16, widen

# Seeded, so a test that passes once always does.
UNLIKELY = 1e-4


def test_threefry_gives_the_answers_that_random123_publishes(fu):
    for key, counter, answer in [
        (0, 0, 0x6B20015999BA4EFE),
        (2**64 - 1, 2**64 - 1, 0x1CB996FCBB002BE7),
        (0x13198A2E03707344, 0x243F6A8885A308D3, 0xC4923A9C483DF7A0),
    ]:
        fu.expect(fu.random_fold_in(fu.random_key(key), counter), np.uint64(answer))


def test_values_are_those_of_jax(fu):
    """From jax.random.key(42), in JAX 0.10."""
    key = fu.random_key(42)
    fu.expect(fu.random_split(key, 2), np.uint64([0x6D3E048F1022172D, 0x03D7B32DADD083F4]))
    fu.expect(fu.random_fold_in(key, np.array(7)), np.uint64(0x97D0552F51BF719F))
    fu.expect(
        fu.random_bits(key, (2, 2), np.uint32),
        np.uint32([[2098992034, 2919706841], [2646866425, 2409546199]]),
    )
    fu.expect(fu.random_bits(key, (3,), np.uint8), np.uint8([162, 217, 249]))
    fu.expect(fu.random_uniform(key, (3,)), np.float32([0.48870957, 0.6797972, 0.6162715]))
    fu.expect_close(
        fu.random_normal(key, (3,), np.float32), [-0.02830462, 0.46713185, 0.29570296], np.float32
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats_have_their_distributions(fu, dtype):
    key = fu.random_key(1)
    for _ in fu.dtypes([dtype], math=True):
        uniform = widen(fu.download(fu.random_uniform(key, (3000,), low=-1, high=3, dtype=dtype)))
        assert uniform.min() >= -1 and uniform.max() < 3
        assert scipy.stats.kstest(uniform, "uniform", (-1, 4)).pvalue > UNLIKELY
        normal = widen(fu.download(fu.random_normal(key, (3000,), dtype)))
        assert scipy.stats.kstest(normal, "norm").pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(-1, 1, bfloat16), (0, 1, bfloat16), (16, 17, np.dtype("e")), (1e6, 1e6 + 1, np.dtype("f"))],
    ids=str,
)
def test_uniform_floats_on_a_coarse_grid_have_no_bias(fu, low, high, dtype):
    count = 4000 if fu.is_interpreted else 200_000
    x = widen(
        fu.download(fu.random_uniform(fu.random_key(5), (count,), low=low, high=high, dtype=dtype))
    )
    assert x.min() >= low and x.max() < high
    # What would round to the end goes to its neighbour, which takes this much off the mean.
    lost = (high - x.max()) ** 2 / 2 / (high - low)
    assert abs(x.mean() + lost - (low + high) / 2) < 4 * (high - low) / np.sqrt(12 * count)


@pytest.mark.parametrize(
    ("low", "high", "dtype"), [(-3, 4, "b"), (0, 256, "B"), (-(2**63), 2**62, "l")]
)
def test_integers_are_even(fu, low, high, dtype):
    values = fu.download(
        fu.random_integers(fu.random_key(2), (4000,), low, high, np.dtype(dtype))
    ).tolist()
    assert low <= min(values) and max(values) < high
    bins = min(high - low, 256)
    for binned in [(v - low) * bins // (high - low) for v in values], [v % bins for v in values]:
        assert scipy.stats.chisquare(np.bincount(binned, minlength=bins)).pvalue > UNLIKELY


def test_permutations(fu):
    key = fu.random_key(3)
    order = fu.download(fu.random_permutation(key, 500))
    assert sorted(order) == list(range(500))
    assert scipy.stats.spearmanr(order, range(500)).pvalue > UNLIKELY
    x = np.arange(1000, dtype=np.float32).reshape(2, 500)
    fu.expect(fu.random_permutation(key, x, -1), x[:, order])


def test_categorical_follows_the_softmax(fu):
    logits = np.float32([[0, 5], [1, -np.inf], [-1, 5.5]])
    draws = fu.download(fu.random_categorical(fu.random_key(4), logits, 0, shape=(2000, 2)))
    for column, chances in zip(draws.T, scipy.special.softmax(widen(logits), 0).T, strict=True):
        counts = np.bincount(column, minlength=3)
        assert not counts[chances == 0].any()
        assert (
            scipy.stats.chisquare(counts[chances > 0], 2000 * chances[chances > 0]).pvalue
            > UNLIKELY
        )
