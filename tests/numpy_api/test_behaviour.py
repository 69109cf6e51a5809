"""What programs count on besides the functions: scalars, dtypes, masks, generators and errors."""

import copy
import operator
import pickle

import numpy
import pytest
from agreement import assert_agrees

import fusile as fu
import fusile.numpy as np


def scalars_are_values(np, x):
    total = first = x[0]
    total += x[1]
    best = last = x.max()
    best *= 2
    cell = np.array(1.0)
    alias = cell
    alias += x[2]
    x[0], x[1] = x[1], x[0]
    z = x[3] + 1j
    part = z.real
    part += 1
    return total, first, best, last, cell, x, z, part


def operators_promote(np, x):
    counts, narrow = np.arange(6), x.astype(np.float32)
    return (
        counts / 2, counts * 0.5, counts + narrow, narrow * 2.5, narrow * np.float64(2), 2**counts,
        [1, 2, 3, 4, 5, 6] - narrow, numpy.arange(6) * narrow, (x > 0) + (x > 1), -counts // 4,
        (x > 0) * 3, counts.astype(np.int8) + 1, narrow * 1j, divmod(x, 0.5), x @ range(6),
        np.sqrt(2) * narrow, narrow * x.sum(), counts.astype(np.uint8) < -1, operator.ne(x, None),
    )  # fmt: skip


def updates_keep_the_dtype(np, x):
    counts, narrow = np.arange(6), x.astype(np.float32)
    counts[1], counts[2:4], counts[[0, 5]] = 2.9, x[1:3] * 3, [-1.5, 7]
    narrow *= x
    narrow += [1, 2, 3, 4, 5, 6]
    flags = x > 0
    flags |= x < -1
    flags[0] = 0
    x[1:] += x[:-1]
    return counts, narrow, flags, x


def views_write_through(np, x):
    m = x.reshape(2, 3)
    m.T[0] = 9
    m.ravel()[1] = 8
    m.T.ravel()[2] = 7  # a copy
    m.flatten()[3] = 6  # a copy
    m.flat[::4] = [1, 2]
    np.split(x, 2)[1][1] -= 1
    np.asarray(x)[2] *= 2
    np.array(x)[2] = 0  # a copy
    for row in m:
        row *= 2
    z = x + 0j
    z.imag = x[::-1]
    z.real[0] = 5
    m[1].sort()
    return x, z, m.flat[4]


def methods(np, x):
    m = x.reshape((2, 3))
    return (
        m.sum(0), m.mean(axis=1, keepdims=True), m.std(ddof=1), m.max(1), m.argmin(), m.cumsum(1),
        m.transpose(1, 0), m.transpose(), m.dot(m.T), m.clip(0), m.round(1), m.astype(int),
        m.reshape(3, 2, order="F"), m.flatten("F"), m.squeeze(), m.repeat(2, 0), m.take([0, 4]),
        m.trace(), m.argsort(), (m > 0).any(0), m.conj(), m.view(np.int64), m.view(np.uint64),
        (x + 2j).view(float), x.view(complex), m.itemsize, m.nbytes,
    )  # fmt: skip


def masks(np, x):
    m, y = np.outer(x, [1, -2]), x.copy()
    keep = x > 0
    y[keep] = np.sqrt(x[keep]) + 1
    y[y < 0] = -x[x < 0]  # two masks that are alike
    y[x > 1] = x[x < -1] * 2  # two that only select as many
    m[keep, 1] *= -1
    m[~keep] += [10, 20]
    m[m > 15] = 0
    chosen = x[keep]
    keep[0] = False  # after its use
    sums = chosen.sum(), m[keep].mean(axis=0), m[keep].sum(axis=1).max(), np.std(x[keep])
    y[keep] = np.where(x[keep] > 1, x[keep].astype(int), np.clip(y[keep], 0, 1.5))
    y[keep] += x[np.arange(6)[keep] - 1]
    return y, m, sums, np.linalg.norm(m[keep]), x[keep].size + x[0]


def masks_elsewhere(np, x):
    m, y = np.outer(x, [1, -2, 3]), x.copy()
    found, (rows, columns) = np.where(x > 0.1), np.nonzero(m < -1)
    y[found] = 2 * x[found]
    m[rows, columns] = x[rows] + columns
    m[np.flatnonzero(x < 0), 1:] += 1
    m[:, m[0] > 0] = 7
    m.T[..., x > 1] = 8
    m.T[0, x < -1] = 9
    products = x[x > 0] @ y[x > 0], (m[x > 0] @ x[:3]).sum(), np.dot(x[found], x[found])
    return y, m, products, np.histogram(m[m > 1], 3), np.histogram(x[found], 2, weights=y[found])


def seeded_draws(np, x):
    rng = np.random.default_rng(7)
    deck = np.arange(9)
    rng.shuffle(deck)
    np.random.seed(3)
    return (
        x + rng.normal(size=6), rng.integers(0, 9, 4), x * rng.random(), deck,
 rng.choice(5, 3, False),
        rng.multivariate_normal([0, 0], np.eye(2), 3), np.random.rand(2, 2), np.random.randint(9),
    )  # fmt: skip


def lists_of_results(np, x):
    history = [(x * t).sum() for t in np.linspace(0, 1, 40)]
    turn = np.array([[np.cos(x[0]), -np.sin(x[0])], [0, 1]])
    return np.array(history), np.mean(history), turn, np.zeros(np.prod(x.shape)), sum(x), x[[1, 0]]


SNIPPETS = [
    scalars_are_values, operators_promote, updates_keep_the_dtype, views_write_through, methods,
    masks, masks_elsewhere, seeded_draws, lists_of_results,
]  # fmt: skip
VALUES = [0.31, -1.27, 1.93, 0.05, -0.66, 0.82]


@pytest.mark.parametrize("transform", [lambda f: f, fu.jit], ids=["plain", "jit"])
@pytest.mark.parametrize("snippet", SNIPPETS)
def test_a_snippet(snippet, transform):
    function = transform(lambda x: snippet(np, x))
    for _ in range(2):
        assert_agrees(function(np.array(VALUES)), snippet(numpy, numpy.array(VALUES)))


def test_dtypes_are_numpys():
    x = np.ones(2)
    assert x.dtype is numpy.dtype(float) and x.dtype == np.float64 and x.dtype == "f8"
    assert x.dtype == fu.float64 and fu.float64 == x.dtype and x.dtype != fu.float32
    assert np.issubdtype(x.dtype, np.floating) and np.finfo(x.dtype).eps == 2.0**-52
    assert type(np.float64(3)) is type(np.sqrt(2)) is numpy.float64
    assert fu.zeros(2).dtype == np.float32 and fu.zeros(2).dtype != np.float64


def test_text_is_numpys():
    for make in (
        lambda np: np.arange(6.0).reshape(2, 3) / 7,
        lambda np: np.arange(2000, dtype=np.int16),
        lambda np: np.ones(3).sum() / 7,
        lambda np: [np.array(2), np.arange(3)[1]],
    ):
        assert (str(make(np)), repr(make(np))) == (str(make(numpy)), repr(make(numpy)))
    assert f"{np.ones(3).sum() / 7:.2f} {np.arange(4).sum():3d}" == "0.43   6"


def test_a_scalar_serves_as_a_number():
    n = np.arange(4).max()
    assert [*range(n)] == [0, 1, 2] and "abcd"[n] == "d" and {3: "x"}[n] == "x"
    assert round(n / 2) == 2 and round(n / 7, 2) == 0.43 and np.zeros((n, n)).shape == (3, 3)
    assert np.isscalar(n) and not isinstance(n, np.ndarray) and [0] * n == [0, 0, 0]


@pytest.mark.parametrize("length", [4, 20])
def test_iteration_sees_writes(length):
    x = np.zeros(length)
    for i, value in enumerate(x):
        x[i + 1 :] = value + 1
    assert x.tolist() == [*range(length)] and set(x) == {*range(length)} and 2 in x


def test_copies_keep_their_class():
    for x in np.arange(3), np.arange(3).sum(), np.array(2.0):
        for twin in pickle.loads(pickle.dumps(x)), copy.deepcopy(x):
            assert type(twin) is type(x) and np.array_equal(twin, x)


def test_functions_have_their_names():
    for function in np.sum, np.nanmax, np.zeros_like, np.fft.rfft, np.sin:
        assert pickle.loads(pickle.dumps(function)) is function
    with pytest.raises(TypeError, match=r"^sum\(\) got an unexpected keyword"):
        np.sum(np.ones(2), axes=0)


def test_ordinary_operands_give_numpys_arrays():
    for x in np.arange(3), fu.arange(3):
        assert type(np.add(x, x)) is np.ndarray and np.divide(x, 2).dtype == np.float64


def test_transforms_keep_the_class():
    x, seen = np.arange(3), []

    def halved(given):
        seen.append(type(given))
        return given / 2

    results = [
        fu.jit(halved)(x),
        fu.vmap(halved)(x),
        fu.scan(lambda total, each: (total + each, halved(each)), 0.0, x)[1],
        fu.grad(lambda y: halved(y).sum())(x * 1.0),
        fu.cond(x[0] > 0, halved, halved, x),
        fu.export(halved, x)(x),
    ]
    assert set(seen[:-1]) == {np.ndarray}
    assert all(type(y) is np.ndarray and y.dtype == np.float64 for y in results[:-1])
    assert fu.jit(halved)(fu.arange(3)).dtype is fu.float32


def test_numbers_under_jit_keep_64_bits():
    def f(np, x, dt, n):
        later = dt
        later += x.sum()
        return (
            later,
            np.array([dt, n]),
            np.sin(dt),
            x * dt / n,
            np.linspace(0, dt, 3),
            np.full(2, dt),
        )

    found = fu.jit(lambda *given: f(np, *given))(np.arange(3), 0.1, 3)
    assert_agrees(found, f(numpy, numpy.arange(3), 0.1, 3), epsilons=4)


def test_numpys_own_arguments_under_jit_keep_their_promotion():
    def f(x, k, counts, dt):
        return x * (k / 7), counts / 7, x + [i * dt for i in numpy.arange(3)]

    given = numpy.int64(2), numpy.arange(3), 0.1
    assert_agrees(fu.jit(f)(np.ones(3), *given), f(numpy.ones(3), *given), epsilons=4)


def test_a_mask_that_changes_is_read_again():
    x, mask = np.arange(3), np.array([True, False, False])
    assert x[mask].tolist() == [0]
    mask[1] = True
    assert x[mask].tolist() == [0, 1]
    shared = numpy.asarray(mask)
    assert x[mask].tolist() == [0, 1]
    shared[2] = True
    assert x[mask].tolist() == [0, 1, 2]


def test_a_mask_has_derivatives():
    slope = fu.grad(lambda x: np.sqrt(x[x > 0]).sum())(np.array([4.0, -1.0, 1.0]))
    assert slope.tolist() == [0.25, 0, 0.5]


@pytest.mark.parametrize(
    "use", [len, np.sort, lambda y: y + np.ones(3), lambda y: y[0], lambda y: np.eye(3) @ y]
)
def test_a_traced_selection_has_no_length(use):
    with pytest.raises(TypeError, match="no known length"):
        fu.jit(lambda x: use(x[x > 0]))(np.ones(3))


def test_masks_that_select_unequal_numbers_fail():
    with pytest.raises(IndexError):
        fu.jit(lambda x: (x[x > 0] + x[x > 1]).sum())(np.arange(3)).item()


@pytest.mark.parametrize("make", [lambda: np.random.default_rng(0), lambda: np.random, None])
def test_each_run_draws_anew(make):
    older = make and make()
    draw = fu.jit(lambda: (older or np.random.default_rng()).normal(1, 2, 4000))
    draws = numpy.array([draw() for _ in range(4)])
    assert numpy.abs(numpy.corrcoef(draws) - numpy.eye(4)).max() < 0.1
    assert abs(draws.mean() - 1) < 0.1 and abs(draws.std() - 2) < 0.1


def test_a_seed_repeats_the_draws_of_a_traced_function():
    draw, runs = fu.jit(lambda: np.random.rand(3)), []
    for _ in range(2):
        np.random.seed(1)
        runs.append([draw().tolist() for _ in range(3)])
    assert runs[0] == runs[1] and runs[0][1] != runs[0][2]


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_copy_of_a_generator_goes_on_alike(make):
    rng = make(0)
    rng.normal()
    twin = copy.deepcopy(rng)
    assert type(twin) is type(rng) and np.array_equal(twin.normal(size=3), rng.normal(size=3))


def test_draws_follow_the_default_device():
    with fu.defaults(device="check"):
        draw = fu.jit(lambda: np.random.rand(2))
        assert draw().device == fu.default_device() and draw().tolist() != draw().tolist()


def test_strides_are_those_that_numpy_sees():
    m = np.arange(12.0).reshape(3, 4)
    x = m[::2, 1:]
    assert numpy.lib.stride_tricks.as_strided(x, x.shape, x.strides).tolist() == x.tolist()
    assert not x.flags.c_contiguous and x.copy().flags.c_contiguous


def test_each_step_of_a_loop_draws_anew():
    rng = np.random.default_rng(0)
    assert len(set(np.asarray(fu.scan(lambda s, _: (s, rng.random()), 0, length=9)[1]))) == 9


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("beta", (2, 3)), ("binomial", (9, 0.3)), ("chisquare", (3,)), ("exponential", (2,)),
        ("gamma", (2, 3)), ("integers", (2, 9)), ("lognormal", (0, 0.5)), ("poisson", (4,)),
        ("uniform", (-1, 3)), ("choice", ([1, 5, 6],)),
    ],
)  # fmt: skip
def test_draws_on_the_device_have_numpys_distribution(name, arguments):
    rng, options = np.random.default_rng(1), {"p": [0.5, 0.1, 0.4]} if name == "choice" else {}
    found = fu.jit(lambda: getattr(rng, name)(*arguments, size=20000, **options))()
    expected = getattr(numpy.random.default_rng(2), name)(*arguments, size=20000, **options)
    assert found.dtype == expected.dtype
    assert abs(found.mean() - expected.mean()) < 0.05 * expected.std()
    assert abs(found.std() / expected.std() - 1) < 0.05


@pytest.mark.parametrize(
    ("error", "fail"),
    [
        (np.linalg.LinAlgError, lambda: np.linalg.solve(np.ones((2, 2)), [1, 2])),
        (np.linalg.LinAlgError, lambda: np.linalg.cholesky(-np.eye(2))),
        (TypeError, lambda: operator.iadd(np.arange(3), 0.5)),
        (TypeError, lambda: np.add(np.ones(2), 1, out=np.arange(2))),
        (ValueError, lambda: operator.iadd(np.ones(3), np.ones((2, 3)))),
        (ValueError, lambda: np.arange(3) ** -1),
        (ValueError, lambda: np.max([])),
        (ValueError, lambda: bool(np.ones(2) > 0)),
        (ValueError, lambda: np.einsum("ii->i", np.eye(2)).fill(0)),
        (IndexError, lambda: np.ones(3)[3]),
        (IndexError, lambda: np.unravel_index(6, (2, 3))[0].item()),
    ],
)
def test_an_error(error, fail):
    with pytest.raises(error):
        fail()


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("NumPy's ma", lambda: np.ma),
        ("NumPy's lib.stride_tricks.as_strided", lambda: np.lib.stride_tricks.as_strided),
        ("the dtype <U1", lambda: np.array(["a"])),
        ("hazen", lambda: np.quantile([1, 2], 0.5, method="hazen")),
        ("trapping", lambda: np.errstate(divide="raise")),
        ("random.zipf", fu.jit(lambda: np.random.zipf(2))),
    ],
)
def test_what_is_missing_is_named(name, use):
    with pytest.raises((AttributeError, NotImplementedError), match=name):
        use()


def test_files(tmp_path):
    m = np.arange(6.0).reshape(2, 3)
    np.savetxt(tmp_path / "m.txt", m)
    np.savez(tmp_path / "m.npz", m=m)
    with np.load(tmp_path / "m.npz") as archive:
        assert_agrees([np.loadtxt(tmp_path / "m.txt"), archive["m"]], [numpy.asarray(m)] * 2)
