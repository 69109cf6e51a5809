"""Loops that run inside one kernel, against the same loops in NumPy."""

import copy
import os
import re

import numpy as np
import pytest

import fusile as fu

REGISTERS, GROUP = "loop in registers", "loop in a group"


@pytest.fixture(params=os.environ.get("FUSILE_TEST_DEVICES", "cpu,check:cuda").split(","))
def checked(request):
    """Unlike `device`, it takes in the device that finds races and bad accesses."""
    with fu.defaults(device=request.param):
        yield fu.default_device()


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def scan(xp, body, state, xs, reverse=False):
    if xp is fu:
        return fu.scan(body, state, xs, reverse=reverse)
    rows = []
    for x in xs[::-1] if reverse else xs:
        state, row = body(state, x)
        rows.append(row)
    return state, None if rows[0] is None else np.stack(rows[::-1] if reverse else rows)


def leaves(tree):
    if isinstance(tree, (tuple, list)):
        return [leaf for part in tree for leaf in leaves(part)]
    return [] if tree is None else [np.asarray(tree)]


def compare(program, arrays, schedule=None, tolerance=0.0):
    """With no tolerance, the bits must be NumPy's."""
    fast = fu.jit(lambda *x: program(fu, *x))
    ours = [fu.asarray(x.copy()) for x in arrays]
    if schedule is not None:
        assert re.search(schedule, fu.explain(fast, *ours))
    if fu.default_device().name.startswith("webgpu"):
        tolerance = max(tolerance, 1e-5)
    got = [leaf.to_device("cpu") for leaf in fu.tree.leaves(fast(*ours))]
    wanted = leaves(program(np, *(x.copy() for x in arrays)))
    for x, y in zip(leaves(got), wanted, strict=True):
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance)


def biquad(xp, xs, reverse=False):
    def tick(state, x):
        y = 0.125 * x + state[0]
        return (0.375 * x + 0.5 * y + state[1], 0.125 * x - 0.25 * y), y

    return scan(xp, tick, (xs[0] * 0, xs[0] * 0), xs, reverse)


@pytest.mark.parametrize("shape", [(37,), (37, 5), (1, 8), (19, 3, 23), (21, 700)])
@pytest.mark.parametrize("reverse", [False, True])
def test_an_elementwise_scan_keeps_its_bits(checked, shape, reverse):
    compare(lambda xp, xs: biquad(xp, xs, reverse), [normal(*shape)], REGISTERS * (shape[0] > 1))


@pytest.mark.parametrize("dtype", [np.float16, np.complex64, np.int8, np.int64, np.bool_])
def test_the_state_may_have_any_dtype(checked, dtype):
    def program(xp, xs):
        return scan(xp, lambda s, x: ((s[1], s[0] + x), s[0]), (xs[0], xs[1]), xs)

    compare(program, [(normal(11, 37) * 3).astype(int).astype(dtype)], REGISTERS)


def test_rows_share_a_scalar_state(checked):
    def program(xp, xs, rate):
        def step(state, x):
            level, clock = state
            return (level + clock * x, clock * rate), clock

        return scan(xp, step, (xs[0], rate), xs)

    compare(program, [normal(13, 300), np.array(0.5, np.float32)], REGISTERS)


@pytest.mark.parametrize("axis", [0, 1])
def test_particles_keep_their_vectors(checked, axis):
    def program(xp, start):
        def step(state, _):
            x, v = state
            v = v - 0.1 * x / xp.sqrt(xp.sum(x * x, axis=axis, keepdims=True) + 1)
            return (x + 0.1 * v, v), xp.sum(v * v, axis=axis)

        return scan(xp, step, (start, start * 0), xp.arange(9))

    compare(
        program, [np.moveaxis(normal(3, 70), 0, axis).copy()], f"{REGISTERS}(?s:.*) 70 rows", 1e-5
    )


@pytest.mark.parametrize("shape", [(3,), (45, 3)])
def test_a_state_is_taken_apart_and_stacked(checked, shape):
    def program(xp, start):
        def lorenz(s, _):
            x, y, z = s[..., 0], s[..., 1], s[..., 2]
            slope = xp.stack([10 * (y - x), x * (28 - z) - y, x * y - 2.5 * z], axis=-1)
            return s + slope / 128, None

        return scan(xp, lorenz, start, xp.arange(12))

    compare(program, [normal(*shape)], REGISTERS)


def test_a_delay_line_shifts(checked):
    def program(xp, xs, taps):
        def step(line, x):
            line = xp.concat([x[:, None], line[:, :-1]], axis=1)
            return line, xp.sum(line * taps + xp.roll(line, 1, axis=1), axis=1)

        return scan(xp, step, xs[:5].T * 0, xs)

    compare(program, [normal(12, 41), normal(5)], f"{REGISTERS}(?s:.*) 41 rows", 1e-5)


def test_kalman_filters(checked):
    def program(xp, zs, f, h):
        def step(state, z):
            x, p = state
            x, p = x @ f.T, f @ p @ f.T + 0.1 * xp.eye(4, dtype=f.dtype)
            ph = p @ h
            gain = ph / (xp.sum(ph * h, axis=1, keepdims=True) + 1)
            x = x + gain * (z - x @ h)[:, None]
            return (x, p - gain[:, :, None] * ph[:, None, :]), x

        start = zs[:4].T * 0
        return scan(xp, step, (start, start[:, :, None] + xp.eye(4, dtype=f.dtype)), zs)

    compare(program, [normal(7, 600), normal(4, 4) / 3, normal(4)], " 600 rows", 1e-4)


def test_a_small_state_is_indexed_by_data(checked):
    def program(xp, picks):
        def step(counts, pick):
            before = xp.take_along_axis(counts, pick[:, None], axis=1)
            if xp is fu:
                return fu.scatter_add(counts, pick[:, None], before * 0 + 1, axis=1), before
            counts[np.arange(len(pick)), pick] += 1
            return counts, before

        return scan(xp, step, picks[:5].T * 0, picks)

    compare(program, [np.random.default_rng(0).integers(-5, 5, (20, 40), np.int32)], REGISTERS)


@pytest.mark.parametrize("rows, width", [(1, 64), (3, 33), (9, 48), (64, 128), (2, 200)])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_recurrence_runs_in_groups(checked, rows, width, transposed):
    def program(xp, xs, w):
        def step(h, x):
            h = xp.tanh(0.5 * h @ (w.T if transposed else w) + x)
            return h, h

        return scan(xp, step, xs[0], xs)

    if rows * width > 1000 and checked.name.startswith("check"):
        pytest.skip("too slow to interpret")
    # Whether a wide one is best in a group depends on the device.
    schedule = GROUP if width < 100 else None
    compare(program, [normal(5, rows, width), normal(width, width) / width**0.5], schedule, 1e-5)


def test_a_gated_recurrence(checked):
    def program(xp, xs, w, u):
        def step(h, x):
            a, b = x @ u, h @ w
            r, z = (1 / (1 + xp.exp(-a[:, i : i + 24] - b[:, i : i + 24])) for i in (0, 24))
            return (1 - z) * xp.tanh(a[:, 48:] + r * b[:, 48:]) + z * h, None

        return scan(xp, step, xp.zeros((11, 24), dtype=w.dtype), xs)

    compare(program, [normal(4, 11, 10), normal(24, 72) / 5, normal(10, 72) / 3], GROUP, 1e-5)


def test_hidden_markov_models(checked):
    def program(xp, seen, moves, emits):
        def forward(alpha, symbol):
            scores = alpha[:, :, None] + moves
            top = xp.max(scores, axis=1)
            alpha = top + xp.log(xp.sum(xp.exp(scores - top[:, None]), axis=1))
            alpha = alpha + xp.take(emits, symbol, axis=0)
            return alpha - xp.max(alpha, axis=1, keepdims=True), xp.argmax(scores, axis=1)

        return scan(xp, forward, xp.take(emits, seen[0], axis=0), seen)

    seen = np.random.default_rng(0).integers(0, 6, (5, 3), np.int32)
    compare(program, [seen, normal(40, 40), normal(6, 40)], GROUP, 1e-4)


def test_rows_that_read_each_other_are_one_row(checked):
    def program(xp, start):
        return scan(xp, lambda s, _: (s[::-1] * 0.5 + s - xp.max(s), None), start, xp.arange(5))

    compare(program, [normal(300)], f"{GROUP}(?s:.*) 1 row ")


def test_small_branches_inner_loops_and_invariants_stay_in_the_kernel(checked):
    def program(xp, xs, w):
        def step(h, x):
            h = h @ (w / xp.sum(xp.abs(w), axis=0)) + x[1]
            h = scan(xp, lambda h, i: (h * 0.5 + h * 0.25, None), h, xp.arange(3))[0]
            branches = (lambda: h * 2), (lambda: -h)
            return fu.cond(x[0, 0, 0] > 0, *branches) if xp is fu else branches[
                int(x[0, 0, 0] <= 0)
            ](), h

        return scan(xp, step, xs[0, 0], xs)

    compare(
        program,
        [normal(6, 2, 9, 24), normal(24, 24)],
        f"{GROUP}(?s:.*) 6 steps in order, 9 rows",
        1e-5,
    )


def test_step_numbers_take_no_memory(checked):
    total = fu.fori_loop(3, 1 << 40, lambda i, s: s + i, fu.zeros(4, dtype=fu.int64))
    assert "TiB" not in fu.explain(total)
    assert fu.fori_loop(-3, 5, lambda i, s: s * 10 + i + 3, 0).tolist() == 1234567


def loop_body(f, x):
    """What `explain` says of the last loop."""
    return fu.explain(f, x).rpartition("\nrepeat")[2].partition("\nkernel")[0]


def assigned(x, key, value):
    x[key] = value
    return x


IN_PLACE = {
    "rows": lambda s, i: (assigned(s, i, s[i - 1] * 0.5 + s[i]), None),
    "columns": lambda s, i: (assigned(s, (slice(None), i), s[:, i - 1] * 0.5), None),
    "part of a row": lambda s, i: (assigned(s, (i, slice(1, None)), s[i - 1, :-1] + 1), None),
    "read afterwards": lambda s, i: (assigned(copy.copy(s), i, s[i - 1]), s[i] * 2),
}


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("name", IN_PLACE)
def test_a_step_costs_what_it_touches(checked, name, fuse):
    def program(xp, start):
        return scan(xp, IN_PLACE[name], start * 1, xp.arange(1, 6))

    with fu.options(fuse=fuse):
        compare(program, [normal(70, 70)])
        body = loop_body(lambda x: program(fu, x), fu.zeros((900, 900)))
    assert "810000 in parallel" not in body


@pytest.mark.parametrize(
    "key", [lambda i: i, lambda i: (slice(None), i), lambda i: (i, slice(None, None, -1))]
)
def test_the_gradient_of_a_row_is_added_to_that_row(checked, key):
    def loss(x):
        return fu.sum(fu.fori_loop(0, len(x), lambda i, s: s + x[key(i)] ** 2, fu.zeros(len(x))))

    x = normal(70, 70)
    got = fu.grad(loss)(fu.asarray(x))
    np.testing.assert_allclose(np.asarray(got.to_device("cpu")), 2 * x, rtol=1e-6)
    assert "810000 in parallel" not in loop_body(fu.grad(loss), fu.zeros((900, 900)))


def test_gradients_of_shared_parameters(checked):
    def loss(xp, xs, w, gain):
        def step(h, x):
            h = xp.tanh(h @ w + gain * x)
            return h, h * gain

        last, all_steps = scan(xp, step, xs[0], xs)
        return xp.sum(last) + xp.sum(all_steps * all_steps)

    arrays = [normal(6, 5, 20), normal(20, 20) / 5, np.array(0.5, np.float32)]
    gradient = fu.grad(lambda x: loss(fu, *x))
    assert fu.explain(gradient, [fu.asarray(x) for x in arrays]).count("loop in") == 2
    for place, got in enumerate(gradient([fu.asarray(x) for x in arrays])):
        step = 1e-6 * normal(*arrays[place].shape, 1, dtype=np.float64)[..., 0]
        ahead, behind = (
            loss(
                np,
                *(
                    x.astype(np.float64) + (sign * step if i == place else 0)
                    for i, x in enumerate(arrays)
                ),
            )
            for sign in (1, -1)
        )
        slope = np.sum(np.asarray(got.to_device("cpu")) * step)
        np.testing.assert_allclose(slope, (ahead - behind) / 2, rtol=1e-3)


def collatz(n):
    def step(state):
        n, steps = state
        return fu.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

    return fu.while_loop(lambda state: state[0] != 1, step, (n, n * 0))[1]


def collatz_steps(n):
    return 0 if n == 1 else 1 + collatz_steps(n // 2 if n % 2 == 0 else 3 * n + 1)


@pytest.mark.parametrize("shape", [(), (45,), (5, 9)])
def test_each_position_of_a_batch_leaves_a_while_loop_alone(checked, shape):
    batched = collatz
    for _ in shape:
        batched = fu.vmap(batched)
    starts = np.arange(7, 7 + np.prod(shape, dtype=int), dtype=np.int32).reshape(shape)
    assert re.search(
        f"{REGISTERS}(?s:.*) {starts.size} row", fu.explain(batched, fu.asarray(starts))
    )
    got = batched(fu.asarray(starts)).to_device("cpu")
    np.testing.assert_array_equal(np.asarray(got), np.vectorize(collatz_steps)(starts))


def test_a_while_loop_runs_in_a_group(checked):
    def halve(x):
        return fu.while_loop(lambda x: fu.max(x) > 1, lambda x: x / 2, x)

    x = np.abs(normal(3, 200)) * np.array([[1], [1000], [0.01]], np.float32)
    wanted = x / 2 ** np.maximum(np.ceil(np.log2(x.max(axis=1, keepdims=True))), 0)
    got = fu.vmap(halve)(fu.asarray(x)).to_device("cpu")
    np.testing.assert_array_equal(np.asarray(got), wanted)


def test_a_long_loop_takes_several_launches(device):
    count = 70_001
    totals = fu.fori_loop(0, fu.asarray(count), lambda i, s: s + i, fu.arange(9))
    assert totals.tolist() == [count * (count - 1) // 2 + i for i in range(9)]
    totals = fu.fori_loop(
        0, count, lambda i, s: (s[0] + i, s[1] + 1), (fu.arange(9), fu.asarray(0))
    )
    assert totals[0].tolist() == [count * (count - 1) // 2 + i for i in range(9)]
    assert int(totals[1]) == count


def test_a_bad_index_in_any_step_is_reported(checked):
    table = fu.ones((10, 50))
    with pytest.raises(IndexError, match="10"):
        fu.fori_loop(0, 11, lambda i, s: s + table[i], table[0]).tolist()
    assert fu.fori_loop(0, 10, lambda i, s: s + table[i], table[0]).tolist() == [11] * 50


def test_random_draws_are_those_of_single_steps(checked):
    def step(state, _):
        key, draw = fu.random.split(state[0])
        return (key, state[1] + fu.random.uniform(draw, (70,))), None

    state = start = fu.random.key(1), fu.zeros(70)
    for _ in range(6):
        state = step(state, None)[0]
    assert REGISTERS in fu.explain(fu.scan(step, start, length=6)[0])
    assert fu.scan(step, start, length=6)[0][1].tolist() == state[1].tolist()


def test_one_graph_serves_any_rows_and_steps(checked):
    spec = fu.Spec((fu.Dim("steps", min=1), fu.Dim("rows", min=1)), fu.float32)
    graph = fu.export(lambda xs: biquad(fu, xs)[1], spec)
    for shape in [(1, 1), (17, 3), (2, 300), (40, 33)]:
        got = np.asarray(graph(fu.asarray(normal(*shape))).to_device("cpu"))
        np.testing.assert_allclose(got, biquad(np, normal(*shape))[1], atol=1e-6)
    assert REGISTERS in fu.explain(graph, fu.zeros((40, 33)))
