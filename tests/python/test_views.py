"""Views and writes, against NumPy doing the same."""

import copy
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusile as fu


def scale_rows(xp, x):
    for row in x:
        row *= 2


def add_to_a_slice(xp, x):
    v = x[1:3]
    v += 5


def set_through_a_transpose(xp, x):
    x.T[0] = 5


def set_through_a_reshape(xp, x):
    x.reshape(-1)[::3] = 7


def set_a_reshape_that_copies(xp, x):
    x.T.reshape(-1)[::3] = 7


def set_twice_indexed(xp, x):
    x[1][2] = -1
    x[:, 1][xp.asarray([0, 3])] = -2
    x[2][x[2] > 13] = -3


def set_by_a_found_row(xp, x):
    row = x[xp.argmax(x[:, 0])]
    row[1:3] -= 100
    x[3, 0] = 0
    x[0] = row


def swap_elements(xp, x):
    line = x[0]
    line[0], line[1] = line[1], line[0]


def add_to_an_element(xp, x):
    element = x[0, 0]
    element += 1
    view = x[0, 1, ...]
    view += 10


def shift_over_itself(xp, x):
    x[1:] = x[:-1]
    x[:, ::-1] += x


def read_an_old_view(xp, x):
    column = x[:, 2]
    before = column + 0
    x += 1
    x[:, 0] = column - before


def set_the_pieces(xp, x):
    for number, piece in enumerate([*xp.split(x, 2, 1), *xp.unstack(x, axis=0)[1:2]]):
        piece += 100 * number


def set_an_uneven_block(xp, x):
    x.reshape(-1)[1:21].reshape(4, 5)[:, 1:4] = 0


@pytest.mark.parametrize(
    "change",
    [
        scale_rows,
        add_to_a_slice,
        set_through_a_transpose,
        set_through_a_reshape,
        set_a_reshape_that_copies,
        set_twice_indexed,
        set_by_a_found_row,
        swap_elements,
        add_to_an_element,
        shift_over_itself,
        read_an_old_view,
        set_the_pieces,
        set_an_uneven_block,
    ],
)
def test_a_write_lands_where_numpys_does(device, change):
    expected = np.arange(24, dtype=np.int32).reshape(4, 6)
    x = fu.asarray(expected)
    change(np, expected)
    change(fu, x)
    assert_array_equal(x, expected, strict=True)


def test_the_parts_of_a_complex_array_are_views(device):
    z = fu.asarray([1 + 2j, 3 + 4j])
    real = fu.real(z)
    real[0] = 5
    fu.imag(z[1:])[...] *= 2
    z += 1
    assert (z.tolist(), real.tolist()) == ([6 + 2j, 4 + 8j], [6, 4])


def test_views_that_repeat_elements_are_read_only():
    x = fu.zeros((3, 3))
    for view in fu.broadcast_to(x, (2, 3, 3))[0], fu.diagonal(x), fu.sliding_window_view(x, 2):
        with pytest.raises(ValueError, match=r"read-only.*copy"):
            view[...] = 1
        x += 1
        assert fu.all(view == x[0, 0])


def test_reshape_says_whether_it_copies():
    x = fu.zeros((2, 3))
    fu.reshape(x, 6, copy=True)[0] = 1
    fu.reshape(x, 6, copy=False)[1] = 2
    assert x.tolist() == [[0, 2, 0], [0, 0, 0]]
    with pytest.raises(ValueError, match="needs a copy"):
        fu.reshape(x.T, 6, copy=False)


def test_a_view_of_a_view_of_a_view_costs_no_more_than_one():
    x = fu.zeros(5000, dtype=fu.int32)
    rest = x
    for _ in range(4998):
        rest = rest[1:]
    rest += 1
    assert x[-3:].tolist() == [0, 1, 1]


def test_a_write_through_a_view_has_its_derivative(device):
    def f(x):
        y = x * x
        y.T[0] *= 3
        y.reshape(-1)[1::2] = x[0, 0]
        return fu.sum(y)

    assert fu.grad(f)(fu.asarray([[1.0, 2.0], [3.0, 4.0]])).tolist() == [[8, 0], [18, 0]]


@pytest.mark.parametrize("is_jitted", [False, True])
@pytest.mark.parametrize("is_shared", [False, True])
def test_writes_from_many_threads_all_land(is_jitted, is_shared):
    out = fu.from_dlpack(np.zeros(1000, np.int32)) if is_shared else fu.zeros(1000, dtype=fu.int32)

    def mark(out, i):
        out[i] += 1

    def work(first):
        for i in range(first, 1000, 4):
            step(out, i)

    step = fu.jit(mark) if is_jitted else mark
    threads = [threading.Thread(target=work, args=(first,)) for first in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert out.tolist() == [1] * 1000


def random_slice(rng, extent):
    start, stop = (int(bound) for bound in np.sort(rng.integers(0, extent + 1, 2)))
    step = int(rng.choice([1, 1, 2, 3]))
    backwards = slice(stop, start - 1 if start else None, -step)
    return [slice(None), slice(start, stop + 1, step), backwards][rng.integers(3)]


def random_key(rng, shape):
    key = [
        int(rng.integers(-n, n)) if n and rng.random() < 0.25 else random_slice(rng, n)
        for n in shape[: rng.integers(len(shape) + 1)]
    ]
    if rng.random() < 0.2:
        key.insert(rng.integers(len(key) + 1), None)
    return (*key, ...)


def random_shape(rng, size):
    shape = []
    while size > 1 and len(shape) < 3:
        shape.append(int(rng.choice([d for d in range(1, size + 1) if size % d == 0])))
        size //= shape[-1]
    return (*shape, size)


def random_step(rng, shapes):
    """A function of a namespace and its arrays. It writes to one, or gives a new one."""
    at, other = (int(i) for i in rng.integers(len(shapes), size=2))
    shape, number = shapes[at], int(rng.integers(1, 9))
    key, axes = random_key(rng, shape), tuple(int(a) for a in rng.permutation(len(shape)))
    reshaped = random_shape(rng, int(np.prod(shape)))
    mask = rng.random(shape) < 0.5
    rows = rng.permutation(shape[0])[:2] if shape else ...

    def set_number(xp, x):
        x[at][key] = number

    def set_from_other(xp, x):
        target, values = x[at][key], xp.reshape(x[other], (x[other].size,))
        if values.size >= target.size:
            target[...] = xp.reshape(values[: target.size], target.shape)

    def add_in_place(xp, x):
        x[at][key] += number

    def subtract_mirror(xp, x):
        x[at] -= xp.flip(x[at])

    def set_masked(xp, x):
        x[at][mask] = -number

    def add_to_rows(xp, x):
        x[at][rows] += number

    steps = [
        *[lambda xp, x: x[at][key]] * 3,
        lambda xp, x: xp.permute_dims(x[at], axes),
        *[lambda xp, x: xp.reshape(x[at], reshaped)] * 2,
        lambda xp, x: xp.flip(x[at], axis=axes[:1]) if axes else x[at][None],
        lambda xp, x: xp.expand_dims(x[at], axis=0) if len(shape) < 4 else xp.squeeze(x[at]),
        # NumPy's copies keep the order of their source in memory, which no program can count on.
        lambda xp, x: x[at].copy() if xp is np else copy.deepcopy(x[at]),
        lambda xp, x: np.array(x[at] * 2, order="C") if xp is np else x[at] * 2,
        *[set_number, set_from_other, add_in_place, subtract_mirror, set_masked, add_to_rows],
    ]
    return steps[rng.integers(len(steps))]


def random_program(seed, length=16):
    """Its steps, its first array, and the arrays that NumPy ends with."""
    rng = np.random.default_rng(seed)
    shape = random_shape(rng, int(rng.choice([24, 36, 60])))
    first = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    arrays, steps = [first.copy()], []
    for _ in range(length):
        steps.append(random_step(rng, [x.shape for x in arrays]))
        run_steps(np, steps[-1:], arrays)
    return steps, first, arrays


def run_steps(xp, steps, arrays):
    for step in steps:
        if (made := step(xp, arrays)) is not None:
            arrays.append(made)
    return arrays


def assert_all_equal(found, expected):
    fu.eval(found)
    for x, reference in zip(found, expected, strict=True):
        assert_array_equal(np.array(x), reference, strict=True)


@pytest.mark.parametrize("seed", range(3))
def test_random_views_and_writes(device, seed):
    steps, first, expected = random_program(seed)
    assert_all_equal(run_steps(fu, steps, [fu.asarray(first)]), expected)


@pytest.mark.parametrize("seed", range(3, 203))
def test_many_random_views_and_writes(seed):
    steps, first, expected = random_program(seed)
    assert_all_equal(run_steps(fu, steps, [fu.asarray(first, device="check")]), expected)


@pytest.mark.parametrize("seed", range(300, 360))
def test_random_views_and_writes_under_jit(seed):
    steps, first, expected = random_program(seed)
    with fu.defaults(device="check"):
        x = fu.asarray(first)
        found = fu.jit(lambda x: run_steps(fu, steps, [x]))(x)
    assert found[0] is x
    assert_all_equal(found, expected)
    # The results are views of one another just where NumPy's are.
    for number, arrays in enumerate(zip(found, expected, strict=True)):
        for each in arrays:
            each += 1000 * number
    assert_all_equal(found, expected)


@pytest.mark.parametrize("seed", range(400, 412))
def test_random_views_and_writes_on_memory_that_numpy_shares(seed):
    steps, first, expected = random_program(seed)
    rng, arrays, exports = np.random.default_rng(seed), [fu.from_dlpack(first)], {}
    for step in steps:
        run_steps(fu, [step], arrays)
        at = int(rng.integers(len(arrays)))
        exports[at] = np.asarray(arrays[at])
        if rng.random() < 0.5:
            del exports[rng.choice(list(exports))]
    assert_all_equal(arrays, expected)
    for at, export in [(0, first), *exports.items()]:
        assert_array_equal(export, expected[at])
