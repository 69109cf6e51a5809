import itertools
from fractions import Fraction

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from remote import bfloat16
from samples import small_integers

# Moving an element depends on its width alone.
WIDTHS = [np.dtype("?"), bfloat16, np.dtype("f"), np.dtype("l"), np.dtype("F"), np.dtype("D")]


@pytest.fixture
def arrays(fu, rng):
    """Makes arrays of each width in turn."""
    dtypes = itertools.cycle(fu.dtypes(WIDTHS))
    return lambda *shape: small_integers(rng, shape, next(dtypes), -99, 99)


def test_creation(fu):
    x = np.zeros((2, 3), np.int16)
    fu.expect([fu.zeros_like(x), fu.ones_like(x), fu.full_like(x, -7)], [x, x + 1, x - 7])
    fu.expect(fu.full_like(x, 1 + 2j, np.complex64), x + 1 + 2j, np.complex64)
    fu.expect(fu.eye(3), np.eye(3, dtype=np.float32))
    for k in -9, -1, 2, 2**40:
        fu.expect(fu.eye(3, columns=4, k=k, dtype=bool), np.eye(3, 4, k, bool))
    fu.expect(fu.eye(0, columns=2), np.eye(0, 2, dtype=np.float32))


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize(
    ("start", "stop", "count"),
    [(-1, 1, 11), (-0.3, 0.3, 99), (2, -1, 31), (-1000, 7, 1008), (0, 1, 11)],
)
def test_linspace_rounds_each_value_once(fu, start, stop, count, dtype):
    for _ in fu.dtypes(dtype):
        step = (Fraction(stop) - Fraction(start)) / (count - 1)
        wanted = np.array([float(Fraction(start) + i * step) for i in range(count)]).astype(dtype)
        found = fu.download(fu.linspace(start, stop, count, dtype=np.dtype(dtype)))
        np.testing.assert_allclose(found, wanted, 0 if fu.is_ieee else 2 * np.finfo(dtype).eps)


def test_arange_does_not_drift(fu):
    wanted = -100 + 0.1 * np.arange(1100)
    found = fu.download(fu.arange(-100, 9.95, 0.1))
    np.testing.assert_allclose(found, wanted, 6e-8 if fu.is_ieee else 2.4e-7)


def test_linspace(fu):
    for count in 0, 1, 2, 7:
        fu.expect_close(fu.linspace(0.1, -5.3, count), np.linspace(0.1, -5.3, count), np.float32)
    fu.expect(fu.take(fu.linspace(0.1, 0.7, 1000), np.array([0, -1])), np.float32([0.1, 0.7]))
    fu.expect(
        fu.linspace(0, 1, 4, endpoint=False, dtype=np.float16), np.float16([0, 0.25, 0.5, 0.75])
    )
    fu.expect(fu.linspace(0, 2 + 4j, 3), np.complex64([0, 1 + 2j, 2 + 4j]))


def test_triangles_and_grids(fu, arrays):
    for k in -1, 0, 9:
        x = arrays(2, 3, 4)
        fu.expect([fu.tril(x, k), fu.triu(x, k)], [np.tril(x, k), np.triu(x, k)])
    lines = [np.arange(n, dtype=np.int32) for n in (2, 3, 4)]
    for indexing in "xy", "ij":
        fu.expect(fu.meshgrid(lines, indexing), np.meshgrid(*lines, indexing=indexing))


def test_axes_move(fu, arrays):
    x = arrays(2, 3, 4, 5)
    fu.expect(fu.swapaxes(x, 0, -2), np.swapaxes(x, 0, -2))
    fu.expect(fu.matrix_transpose(x), x.mT)
    fu.expect(fu.moveaxis(x, -1, 1), np.moveaxis(x, -1, 1))
    fu.expect(fu.moveaxis(x, [3, 0], [0, 2]), np.moveaxis(x, [3, 0], [0, 2]))


def test_pieces(fu, rng):
    x = small_integers(rng, (6, 7), np.float32)
    fu.expect(fu.narrow(x, 1, -3, 2), x[:, 4:6])
    fu.expect(fu.narrow(x, 0, 6, 0), x[6:])
    fu.expect(fu.split(x, 3, 0), np.split(x, 3))
    fu.expect(fu.split(x, [2, -1, 50], -1), np.split(x, [2, -1, 50], -1))
    assert [piece.shape[1] for piece in fu.chunk(x, 3, 1)] == [3, 2, 2]
    fu.expect(fu.chunk(x, 8, 0), np.array_split(x, 8))
    fu.expect(fu.unstack(x, 1), np.unstack(x, axis=1))


def test_diagonals_and_windows(fu, arrays):
    for offset, axes in (0, (-2, -1)), (2, (2, 0)), (-1, (0, 1)), (9, (1, 2)):
        x = arrays(3, 4, 5)
        fu.expect(fu.diagonal(x, offset, *axes), np.diagonal(x, offset, *axes))
    x = arrays(6, 5)
    fu.expect(fu.sliding_window_view(x, 3, 0), sliding_window_view(x, 3, 0))
    x = np.arange(24, dtype=np.int8).reshape(2, 3, 4)
    fu.expect(fu.trace(x, 1, -2, -1), np.trace(x, 1, -2, -1))


def test_concat_and_stack(fu, arrays):
    for axis in 0, 1, -1:
        x = arrays(3, 21, 5)
        pieces = [*np.array_split(x, 2, axis), x.take([], axis), x]
        fu.expect(fu.concat(pieces, axis), np.concat(pieces, axis))
        x = arrays(3, 4, 7)
        fu.expect(fu.stack(list(x), axis), np.stack(x, axis))
    fu.expect(fu.concat([np.int8([1]), np.float16([2.5, 3])]), np.float16([1, 2.5, 3]))
    fu.expect(fu.concat([np.zeros((0, 2), bool)] * 2, 1), np.zeros((0, 4), bool))
    numbers = np.arange(600, dtype=np.int32)
    fu.expect(fu.stack([np.array(number) for number in numbers]), numbers)


def test_tile_repeat_and_roll(fu, arrays):
    for repetitions in (2,), (2, 1, 3), (), (0, 1):
        x = arrays(2, 3)
        fu.expect(fu.tile(x, repetitions), np.tile(x, repetitions))
    for repeats, axis in (2, None), (3, 0), (0, 1), (np.int8([2, 0, 3]), 1), (np.int8([2]), 0):
        x = arrays(2, 3)
        fu.expect(fu.repeat(x, repeats, axis), np.repeat(x, repeats, axis))
    for shift, axis in (1, None), (-7, 0), (10, 1), (2, (0, 1)):
        x = arrays(4, 5)
        fu.expect(fu.roll(x, shift, axis), np.roll(x, shift, axis))
    fu.expect(fu.roll(x, [1, -2], [1, 0]), np.roll(x, [1, -2], [1, 0]))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(fu, arrays, mode):
    for shape, widths in ((4, 5), [(1, 2), (3, 0)]), ((1, 3), [(7, 8)]):
        x = arrays(*shape)
        padding = [{"before": before, "after": after} for before, after in widths]
        extra = {"constant_values": 1} if mode == "constant" else {}
        fu.expect(fu.pad(x, padding, mode=mode, value=True), np.pad(x, widths, mode, **extra))


def test_slice_scatter(fu, arrays):
    for region in np.s_[1:3, 2:], np.s_[::-2, 1:4:2], np.s_[::-1, :], np.s_[3:3, :]:
        x = arrays(4, 5)
        values = np.flip(x[region], 1)[:1].copy()
        wanted = x.copy()
        wanted[region] = values
        fu.expect(fu.slice_scatter(x, values, region), wanted)
    x = arrays(4, 5)
    fu.expect(fu.slice_scatter(x, x[:, :2], 1, -3), np.c_[x[:, :2], x[:, :2], x[:, 4:]])
