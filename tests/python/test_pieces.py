"""Pads, rolls and concatenations, which kernels read in place."""

import os
import re

import numpy as np
import pytest

import fusile as fu

MODES = ["constant", "edge", "reflect", "wrap"]
FIRST_SEED, SEEDS = map(int, os.environ.get("FUSILE_TEST_SEEDS", "0 4").split())


def kernels(result):
    """What each kernel reads and writes, such as "1.0 KiB in, 2.0 KiB out"."""
    return re.findall(r"moves +(.*)", fu.explain(result))


def padded(xp, x, widths, mode):
    return np.pad(x, widths, mode) if xp is np else fu.pad(x, widths, mode)


def laplacian(xp, x, mode):
    """Over every axis, with a different weight for each neighbour."""
    if mode == "roll":
        return sum((3 + a + s) * xp.roll(x, s, axis=a) for a in range(x.ndim) for s in (-1, 1)) - x
    p = padded(xp, x, 1, mode)
    middle = [slice(1, -1)] * x.ndim
    taps = [(a, s) for a in range(x.ndim) for s in (slice(None, -2), slice(2, None))]
    return sum(k * p[(*middle[:a], s, *middle[a + 1 :])] for k, (a, s) in enumerate(taps, 2)) - x


def whole_numbers(rng, shape, dtype=np.float32):
    return rng.integers(0, 4, shape).astype(dtype)


def check_linear(f, x, rng):
    """Against NumPy, and the gradient by `<f(x), w> = <x, f'(w)>`, in whole numbers."""
    expected = f(np, x)
    np.testing.assert_array_equal(f(fu, fu.asarray(x)), expected, strict=True)
    weights = whole_numbers(rng, expected.shape)
    gradient = np.asarray(fu.grad(lambda x: fu.sum(f(fu, x) * fu.asarray(weights)))(fu.asarray(x)))
    for _ in range(3):
        probe = rng.integers(-99, 99, x.shape).astype(np.float64)
        assert np.sum(f(np, probe) * weights) == np.sum(probe * gradient)


@pytest.mark.parametrize("mode", [*MODES, "roll"])
@pytest.mark.parametrize("shape", [(203,), (5, 96), (3, 4, 70)])
def test_a_stencil_is_one_kernel(device, shape, mode):
    rng = np.random.default_rng(0)
    x = whole_numbers(rng, shape)
    assert len(kernels(laplacian(fu, fu.asarray(x), mode))) == 1
    check_linear(lambda xp, x: laplacian(xp, x, mode), x, rng)


@pytest.mark.parametrize("mode", MODES)
def test_interleaved_pixels_are_padded(device, mode):
    def blurred(xp, image):
        p = padded(xp, image, [(1, 1), (2, 2), (0, 0)], mode)
        return p[:-2, 4:] + p[2:, :-4] + p[1:-1, 2:-2]

    image = whole_numbers(np.random.default_rng(0), (4, 50, 3), np.uint8)
    np.testing.assert_array_equal(blurred(fu, fu.asarray(image)), blurred(np, image), strict=True)


@pytest.mark.parametrize("mode", MODES)
def test_a_border_may_be_wider_than_its_source(device, mode):
    rng = np.random.default_rng(0)
    widths = [(3, 0), (11, 7)]
    check_linear(lambda xp, x: padded(xp, x, widths, mode), whole_numbers(rng, (1, 4)), rng)


def random_step(rng, shape):
    """A linear function of `xp` and an array of this shape."""
    axis = int(rng.integers(len(shape)))
    extent = shape[axis]

    def along(x, part):
        return x[(slice(None),) * axis + (part,)]

    cut = int(rng.integers(extent))
    shift = int(rng.choice([-1, 1, 2, extent // 2, 3 * extent + 1, 20]))
    widths = [tuple(int(w) for w in rng.choice([0, 0, 1, 3], 2)) for _ in shape]
    mode = str(rng.choice(MODES))
    steps = [
        lambda xp, x: padded(xp, x, widths, mode),
        lambda xp, x: padded(xp, x, widths, mode),
        lambda xp, x: xp.roll(x, shift, axis=axis),
        lambda xp, x: xp.roll(x, shift) + x,
        lambda xp, x: xp.concat([along(x, slice(cut, None)), 2 * x], axis=axis),
        lambda xp, x: xp.concat([xp.roll(-x, 1, axis=0), xp.roll(2 * x, -1, axis=-1)], axis=axis),
        lambda xp, x: xp.stack([x, -x, xp.roll(2 * x, shift, axis=axis)], axis=axis),
        lambda xp, x: along(x, slice(cut // 4, None)),
        lambda xp, x: along(x, slice(None, None, -1)) - 2 * x,
        lambda xp, x: along(x, slice(None, None, 2)),
        lambda xp, x: xp.moveaxis(x, axis, -1),
        lambda xp, x: xp.reshape(x, (-1, shape[0])),
        lambda xp, x: xp.sum(x, axis=axis, keepdims=True) + along(x, slice(cut, None)),
        lambda xp, x: xp.take(x, xp.asarray([cut, 0, cut]), axis=axis),
    ]
    return steps[rng.integers(len(steps))]


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEEDS))
def test_random_chains(device, seed):
    rng = np.random.default_rng(seed)
    for _ in range(3):
        shape = (*rng.integers(1, 6, rng.integers(3)), rng.choice([1, 3, 40, 64, 131]))
        x = y = whole_numbers(rng, shape)
        steps = []
        while len(steps) < 4 and y.size < 5000:
            steps.append(random_step(rng, y.shape))
            y = steps[-1](np, y)

        def chain(xp, x, steps=steps):
            for step in steps:
                x = step(xp, x)
            return x

        check_linear(chain, x, rng)
        batch = fu.vmap(lambda x: chain(fu, x))(fu.asarray(np.stack([x, -x])))
        np.testing.assert_array_equal(batch, np.stack([y, -y]))


def test_pieces_that_share_work_are_written_by_one_kernel(device):
    def streamed(xp, f):
        shared = f[0] * f[1] + f[2] * f[2] * f[0]
        return xp.stack([xp.roll(shared - f[i], (i - 1, 1 - i), axis=(0, 1)) for i in range(3)])

    f = whole_numbers(np.random.default_rng(0), (3, 64, 96))
    result = streamed(fu, fu.asarray(f))
    assert kernels(result) == ["72.0 KiB in, 72.0 KiB out"]
    np.testing.assert_array_equal(result, streamed(np, f))


def test_a_short_stacked_axis_is_summed_in_the_same_kernel(device):
    def relaxed(xp, f):
        moved = xp.stack([xp.roll(f[i], i - 2, axis=1) for i in range(5)])
        return xp.sum(moved, axis=0) - moved

    f = whole_numbers(np.random.default_rng(0), (5, 8, 64))
    result = relaxed(fu, fu.asarray(f))
    assert kernels(result) == ["10.0 KiB in, 10.0 KiB out"]
    np.testing.assert_array_equal(result, relaxed(np, f))


def test_slices_that_lie_apart_get_their_gradient_in_one_pass(device):
    def of_blocks(xp, x):
        return sum(k * x[2 * i : 2 * i + 2, j : j + 3] for k, (i, j) in enumerate(blocks, 1))

    rng = np.random.default_rng(0)
    blocks = [(3, 1), (0, 1), (0, 2), (1, 1), (3, 1), (2, 4)]
    check_linear(of_blocks, whole_numbers(rng, (9, 7)), rng)

    rows = fu.grad(lambda x: sum(fu.sum(x[i] * x[i]) for i in range(64)))
    x = whole_numbers(rng, (64, 256))
    assert len(kernels(rows(fu.asarray(x)))) <= 16
    np.testing.assert_array_equal(rows(fu.asarray(x)), 2 * x)


def test_a_roll_is_read_through_other_rolls(device):
    def rolled(xp, x):
        for axis, shift in enumerate([2, 20]):
            x = xp.stack([x, -x, xp.roll(2 * x, shift, axis=axis)], axis=axis)
        return xp.roll(xp.roll(x, 2) + x, 1, axis=0)

    rng = np.random.default_rng(0)
    check_linear(rolled, whole_numbers(rng, (64,)), rng)


def test_a_border_checks_no_index(device):
    table, rows = fu.asarray([10, 20, 30]), fu.asarray(np.arange(40) % 3 + 100)
    found = fu.pad(fu.take(table, rows - 100), 2) + 1
    np.testing.assert_array_equal(found, np.pad(np.arange(40) % 3 * 10 + 10, 2) + 1)
    with pytest.raises(IndexError):
        np.asarray(fu.pad(fu.take(table, rows - 99), 2) + 1)


def test_many_pieces_and_their_gradients(device):
    rng = np.random.default_rng(0)

    def reversed_pairs(xp, x):
        return xp.concat([x[i : i + 2] for i in range(38, -1, -2)])

    check_linear(reversed_pairs, whole_numbers(rng, (40, 3)), rng)


def test_large_uneven_pieces_are_not_stored_first(device):
    cache, row = (whole_numbers(np.random.default_rng(0), (4, n, 64)) for n in (300, 1))
    longer = fu.concat([fu.asarray(cache), fu.asarray(row) * 2], axis=1)
    assert kernels(longer) == ["300.0 KiB in, 300.0 KiB out", "1.0 KiB in, 1.0 KiB out"]
    np.testing.assert_array_equal(longer, np.concat([cache, row * 2], axis=1))


def test_an_interior_is_updated_in_one_pass(device):
    def relaxed(u):
        u[1:-1, 1:-1] = u[:-2, 1:-1] + u[2:, 1:-1] - u[1:-1, 2:]
        return u

    u = whole_numbers(np.random.default_rng(0), (30, 70))
    result = relaxed(fu.asarray(u))
    assert len(kernels(result)) == 1
    np.testing.assert_array_equal(result, relaxed(u.copy()))


@pytest.mark.parametrize("mode", [*MODES, "roll"])
def test_one_graph_serves_every_size(device, mode):
    def with_gradient(x):
        result, pull_back = fu.vjp(lambda x: laplacian(fu, x, mode), x)
        return result, pull_back(x)[0]

    spec = fu.Spec((fu.Dim("rows", min=1), fu.Dim("columns", min=1)), fu.float32)
    graph = fu.export(with_gradient, spec)
    rng = np.random.default_rng(0)
    for shape in (1, 1), (2, 3), (3, 150):
        x = whole_numbers(rng, shape)
        result, gradient = graph(fu.asarray(x))
        np.testing.assert_array_equal(result, laplacian(np, x, mode))
        probe = rng.integers(-99, 99, shape)
        assert np.sum(laplacian(np, probe, mode) * x) == np.sum(probe * np.asarray(gradient))
