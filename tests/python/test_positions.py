"""Positions and loop bounds that are known only at run time."""

import numpy as np
import pytest

import fusile as fu

GRID = np.arange(60, dtype=np.float32).reshape(5, 12)
KEYS = """:, i : i + 4; ..., 3 * i : 3 * (i + 1); i : i + 2, None, i + 1 : i + 8 : 3
    1, i + 4 : i : -1; :, i - 9 : i - 7; [0, 3], i // 2 : i // 2 + 2; i, i : i + 1; :, i:i"""


@pytest.mark.parametrize("as_position", [int, np.int32])
@pytest.mark.parametrize("key", [x.strip() for x in KEYS.replace("\n", ";").split(";")])
def test_slices_are_read_and_written(device, key, as_position):
    def changed(x, i):
        before = eval(f"x[{key}] * 1")
        exec(f"x[{key}] += 100")
        return before

    jitted = fu.jit(changed)
    for i in 0, 3:
        x, expected = fu.asarray(GRID), GRID.copy()
        np.testing.assert_array_equal(jitted(x, as_position(i)), changed(expected, i), strict=True)
        np.testing.assert_array_equal(x, expected)


def test_one_trace_serves_every_position(device):
    traces = []

    @fu.jit
    def moved(x, i):
        traces.append(None)
        ends = fu.linspace(i, 2 * i, 3)
        stored = fu.slice_scatter(x, -x[:, :2], 1, i)
        return x[:, i : i + 3], fu.narrow(x, 1, i, 3), stored, fu.roll(x, i, axis=1), ends

    for i in 1, 9:
        stored = GRID.copy()
        stored[:, i : i + 2] = -GRID[:, :2]
        window = GRID[:, i : i + 3]
        expected = window, window, stored, np.roll(GRID, i, axis=1), np.linspace(i, 2 * i, 3)
        for pair in zip(moved(GRID, i), expected, strict=True):
            np.testing.assert_array_equal(*pair)
    assert len(traces) == 1


def test_a_window_is_a_view_where_a_slice_is():
    def written(x, i):
        x[i : i + 2].reshape(-1)[::5] = -1
        x[:, i : i + 2].reshape(-1)[:] = -2  # to a copy
        x[i, i : i + 6 : 2][1:] += 1
        (fu.slice(x, [slice(i, i + 1)]) if isinstance(x, fu.Array) else x[i : i + 1])[:, -1] = -3

    x, expected = fu.asarray(GRID), GRID.copy()
    fu.jit(written)(x, 2)
    written(expected, 2)
    fu.narrow(x, 0, fu.asarray(4), 1)[...] = expected[4] = 7
    np.testing.assert_array_equal(x, expected)


def test_under_grad_vmap_and_export(device):
    x = fu.asarray(GRID[0])
    assert fu.vmap(lambda i: x[i : i + 2])(fu.asarray([0, 7])).tolist() == [[0, 1], [7, 8]]
    slopes = fu.jit(fu.grad(lambda x, i: fu.sum(x[i : i + 2] ** 2)))(x[:5], 2)
    assert slopes.tolist() == [0, 0, 4, 6, 0]

    def appended(cache, position, new):
        cache[position : position + new.shape[0]] = new

    specs = fu.Spec(6), fu.Spec((), fu.int32), fu.Spec(fu.Dim("n", max=6))
    cache = fu.zeros(6)
    fu.export(appended, *specs)(cache, 1, x[7:10])
    assert cache.tolist() == [0, 7, 8, 9, 0, 0]


@pytest.mark.parametrize("i", [9, -2, -4, -13])
def test_a_slice_that_would_be_shorter_is_an_error(i):
    def cleared(x, i):
        x[i : i + 4] = 0

    x = fu.asarray(GRID[0])
    with pytest.raises(IndexError):
        fu.jit(lambda x, i: x[i : i + 4])(x, np.int64(i)).tolist()
    with pytest.raises(IndexError):
        fu.jit(cleared)(x, i)
    np.testing.assert_array_equal(x, GRID[0])


def test_a_length_that_is_not_known_is_an_error():
    for function in lambda x, i, j: x[i:j], lambda x, i, j: x[i : 2 * i], lambda x, i, j: x[:i]:
        with pytest.raises(ValueError, match="length"):
            fu.jit(function)(GRID, 1, 2)


def test_fori_loop(device):
    def weighted(x, lower, upper):
        return fu.fori_loop(lower, upper, lambda i, total: total + i * x[i], 0.0)

    x = fu.asarray(GRID[0], dtype=fu.float16)
    assert weighted(x, 2, 5).dtype == fu.float16
    for lower, upper in (2, 5), (0, 1), (3, 3), (4, 2):
        expected = sum(i * i for i in range(lower, upper))
        assert weighted(x, lower, upper).item() == expected
        assert fu.jit(weighted)(x, lower, upper).item() == expected
        assert fu.jit(weighted)(x, lower, np.int32(upper)).item() == expected
    assert fu.grad(lambda x: weighted(x, 1, 3))(x[:4]).tolist() == [0, 1, 2, 0]
    graph = fu.export(lambda x: weighted(x, 1, x.shape[0]), fu.Spec(fu.Dim("n")))
    assert [graph(GRID[0, :n]).item() for n in (1, 4)] == [0, 14]
    with pytest.raises(TypeError, match="is no integer"):
        fu.jit(weighted)(x, 0, 2.0)


def test_the_body_of_a_fori_loop_writes_to_what_it_captures():
    squares = fu.zeros(6)

    def fill(i, state):
        squares[2 * i : 2 * i + 2] = i * i

    assert fu.fori_loop(1, 3, fill, None) is None
    assert squares.tolist() == [0, 0, 1, 1, 4, 4]
