"""Tensors that are larger than one of WebGPU's bindings, which is 128 MiB on `webgpu:portable`."""

import numpy as np
import pytest
from conftest import device_names
from numpy.testing import assert_array_equal

import fusile as fu

pytestmark = pytest.mark.parametrize("name", [x for x in device_names() if x == "webgpu:portable"])

PAGE = (128 << 20) // 4
# A row lies across the end of the first page.
ROWS, COLUMNS = PAGE // 1000 + 50, 1000
NEAR_THE_SEAM = np.int32([0, PAGE // 1000 - 1, PAGE // 1000, PAGE // 1000 + 1, ROWS - 1])


@pytest.fixture(scope="module")
def table():
    return np.random.default_rng(0).integers(-8, 8, (ROWS, COLUMNS), np.int8).astype("f")


def test_a_table_is_read_across_its_pages(name, table):
    x = fu.asarray(table, device=name)
    assert_array_equal(x[fu.asarray(NEAR_THE_SEAM, device=name)], table[NEAR_THE_SEAM])
    assert_array_equal(x @ x[7], table @ table[7])
    assert_array_equal(fu.max(x[::-1] * x[:, :1], axis=0), np.max(table[::-1] * table[:, :1], 0))


def test_a_table_is_updated_across_its_pages(name, table):
    rows, expected = np.tile(NEAR_THE_SEAM, 2), table.copy()
    np.add.at(expected, rows, table[:10])
    x = fu.asarray(table, device=name)
    assert_array_equal(fu.index_add(x, fu.asarray(rows, device=name), x[:10]), expected)


def test_a_formula_is_cut_where_its_pages_are_too_many(name, table):
    a, b, c, d = (fu.asarray(table + i, device=name) for i in range(4))
    assert_array_equal(a * b - c * d, table * (table + 1) - (table + 2) * (table + 3))


def test_narrow_elements_and_loops_have_pages_too(name, table):
    octets = table.view(np.uint8).ravel()[1:]
    flipped = fu.fori_loop(0, 3, lambda _, x: x[::-1] + 1, fu.asarray(octets, device=name))
    assert_array_equal(flipped, octets[::-1] + 3)


def test_one_function_serves_sizes_on_both_sides_of_a_page(name):
    last = fu.jit(lambda x: x[-3:] * 2)
    for size in PAGE - 64, PAGE, PAGE + 64, PAGE - 32:
        x = fu.arange(size, dtype=fu.int32, device=name)
        assert last(x).tolist() == [2 * (size - i) for i in (3, 2, 1)]


def test_a_matrix_of_the_most_pages_multiplies_a_vector(name):
    rows = 6 * PAGE // 1024
    x = (fu.arange(6 * PAGE, dtype=fu.int32, device=name) // 1024 % 5).astype(fu.float32)
    vector = fu.asarray(np.ones(1024, "f"), device=name)
    fu.eval(x)
    assert_array_equal(x.reshape(rows, 1024) @ vector, np.arange(rows) % 5 * 1024)


def test_what_cannot_be_bound_is_refused(name):
    with pytest.raises(MemoryError, match=r"limit for one.* 768"):
        fu.eval(fu.arange(6 * PAGE + 1, dtype=fu.int32, device=name))
    with pytest.raises(MemoryError, match=r"fill 10 buffers.* is 8"):
        fu.export(fu.negative, fu.Spec((5 * PAGE,), fu.int32))(
            fu.arange(5 * PAGE, dtype=fu.int32, device=name)
        )
