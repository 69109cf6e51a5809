"""Scatters that are large enough for private bins, segments and owners."""

import numpy as np
import pytest

import fusile as fu

COUNT = 140_003

# The base's shape, the axis, the number of indices, and whether each line has its own.
LAYOUTS = [
    ((100,), 0, COUNT, False),
    ((COUNT // 16,), 0, COUNT, False),
    ((COUNT,), 0, COUNT, False),
    ((50, 3), 0, COUNT // 2, False),
    ((2000, 20), 0, COUNT // 10, False),
    ((9, 32), 0, COUNT // 4, False),
    ((3, 64), 1, COUNT // 2, True),
    ((COUNT // 4, 10), 1, 3, True),
    ((3, 40, 5), 1, COUNT // 15, False),
    ((40, 33), 0, COUNT // 30, True),
]
OTHER_MERGES = [
    ("int32", np.maximum, fu.scatter_max),
    ("float32", np.minimum, fu.scatter_min),
    ("complex64", np.add, fu.scatter_add),
    ("uint8", np.add, fu.scatter_add),
    ("float64", np.maximum, fu.scatter_max),
]


def check_scatter(layout, merge, is_sorted, device="cpu"):
    (shape, axis, count, by_line), (dtype, ufunc, scatter) = layout, merge
    random = np.random.default_rng(count)
    whole = (*shape[:axis], count, *shape[axis + 1 :])
    base, values = (random.integers(-9, 9, size).astype(dtype) for size in (shape, whole))
    if ufunc is not np.add and values.dtype.kind == "f":
        values.flat[::5001] = np.nan
    line = [count if other == axis else 1 for other in range(len(shape))]
    indices = random.integers(0, shape[axis], whole if by_line else line)
    if is_sorted:
        indices.sort(axis)
    places = list(np.indices(whole, sparse=True))
    places[axis] = indices
    expected = base.copy()
    with np.errstate(invalid="ignore"):
        ufunc.at(expected, tuple(places), values)
    result = scatter(*(fu.asarray(x, device=device) for x in (base, indices, values)), axis=axis)
    np.testing.assert_array_equal(np.asarray(result.to_device("cpu")), expected)


@pytest.mark.parametrize("number", range(len(LAYOUTS)))
def test_large_scatters_agree_with_numpy(number):
    check_scatter(LAYOUTS[number], ("float32", np.add, fu.scatter_add), number % 2 == 1)
    check_scatter(LAYOUTS[number], OTHER_MERGES[number % len(OTHER_MERGES)], number % 2 == 0)


@pytest.mark.parametrize(
    "layout",
    [((30,), 0, 17_001, False), ((2000,), 0, 17_001, False), ((5, 12), 0, 1500, False)],
)
def test_scatters_for_a_gpu_agree_with_numpy(layout):
    check_scatter(layout, ("float32", np.add, fu.scatter_add), True, "check:cuda")
    check_scatter(layout, OTHER_MERGES[1], False, "check:cuda")


@pytest.mark.parametrize("bins", [10, COUNT // 16, COUNT])
def test_a_sum_does_not_depend_on_the_threads(bins):
    random = np.random.default_rng(0)
    indices = fu.asarray(np.sort(random.integers(0, bins, COUNT)))
    values = fu.asarray(random.standard_normal(COUNT, np.float32))
    on_all = np.asarray(fu.index_add(fu.zeros(bins), indices, values))
    with fu.options(threads=1):
        on_one = np.asarray(fu.index_add(fu.zeros(bins), indices, values))
    assert on_one.tobytes() == on_all.tobytes()


def test_a_deterministic_sum_is_in_order():
    random = np.random.default_rng(0)
    for bins in (10, COUNT):
        indices = np.sort(random.integers(0, bins, COUNT))
        values = random.standard_normal(COUNT, np.float32)
        expected = np.zeros(bins, np.float32)
        np.add.at(expected, indices, values)
        with fu.options(deterministic=True):
            result = fu.index_add(fu.zeros(bins), fu.asarray(indices), fu.asarray(values))
        np.testing.assert_array_equal(np.asarray(result), expected)


def test_a_count_in_float32_passes_two_to_the_24():
    count = 3 << 23
    counts = fu.index_add(fu.zeros(4), fu.arange(count, dtype=fu.int32) >> 30, 1.0)
    assert np.asarray(counts).tolist() == [count, 0, 0, 0]


def test_an_untouched_zero_keeps_its_sign():
    result = fu.index_add(-fu.zeros(4), fu.zeros(COUNT, dtype=fu.int32), 1.0)
    assert np.signbit(np.asarray(result)).tolist() == [False, True, True, True]


@pytest.mark.parametrize("shape", [(10,), (COUNT,), (5000, 16)])
def test_a_bad_index_is_reported(shape):
    indices = np.zeros(COUNT, np.int32)
    indices[COUNT - 2] = shape[0]
    with pytest.raises(IndexError, match=f"index {shape[0]}"):
        fu.eval(fu.index_add(fu.zeros(shape), fu.asarray(indices), 1.0))


def test_one_graph_serves_every_size():
    count, bins = fu.Dim("count", min=1), fu.Dim("bins", min=1)
    graph = fu.export(
        lambda base, indices, values: fu.index_add(base, indices, values),
        fu.Spec((bins,), fu.float32),
        fu.Spec((count,), fu.int32),
        fu.Spec((count,), fu.float32),
    )
    random = np.random.default_rng(0)
    for size, length in [(1, 1), (7, COUNT), (9, COUNT + 50), (COUNT, COUNT)]:
        indices = random.integers(0, size, length, np.int32)
        values = random.integers(-9, 9, length).astype(np.float32)
        result = graph(fu.zeros(size), fu.asarray(indices), fu.asarray(values))
        np.testing.assert_array_equal(np.asarray(result), np.bincount(indices, values, size))
