"""`jit(f)`, the value of `vjp(f)` and each position of `vmap(f)` are plain `f`, for random `f`.

The reference is the same function on NumPy's arrays, with Python's own `if` and `while`. Every
value is a small multiple of 1/4, so that all dtypes compute it exactly.
"""

import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusile as fu

LENGTH, BATCH = 4, 3
LARGE = 1.7e9  # where float32 has no fractions


def plain_while_loop(test, body, state):
    while test(state):
        state = body(state)
    return state


def plain_scan(step, state, rows):
    outputs = []
    for row in rows:
        state, output = step(state, row)
        outputs.append(output)
    return state, np.stack(outputs)


NUMPY = types.SimpleNamespace(
    **{name: getattr(np, name) for name in ["where", "flip", "sum", "astype", "int32", "abs"]},
    cond=lambda flag, yes, no: yes() if flag else no(),
    while_loop=plain_while_loop,
    scan=plain_scan,
)


def small(x):
    return x % 4 - 2


def random_statement(rng, depth):
    """A function of a namespace and of a dict of variables: arrays x, y, z and numbers a, b."""
    x, y, z = rng.choice(["x", "y", "z"], 3)
    a = rng.choice(["a", "b"])
    i, literal = int(rng.integers(LENGTH)), float(rng.choice([-1.25, 0.5, 2]))
    first, second = (random_block(rng, depth - 1, 2) for _ in "12") if depth else (None, None)

    def position(xp, v):
        return xp.astype(xp.abs(v[z][i]) * 2, xp.int32)  # up to LENGTH, which is out of range

    def arithmetic(xp, v):
        v[x] = small(v[y] * 2 - xp.flip(v[z]) + v[a])

    def on_numbers(xp, v):
        v[a] = small((v["late"] - v["early"]) * 3 - v["a"] + -v["b"] * 2 + literal)

    def choose(xp, v):
        v[x] = xp.where(v[y] > v[a], v[z], v["b"])

    def add_in_place(xp, v):
        v[x] += v[a] - v[y]
        v[x] %= 2

    def set_a_view(xp, v):
        view = v[x][::-1][i:]
        view[...] = v[y][: LENGTH - i] * -1

    def alias(xp, v):
        v[x] = v[y][::-1]

    def look_up(xp, v):
        at = position(xp, v)
        v[x][i] = xp.cond(at < LENGTH, lambda: v[y][at], lambda: literal)

    def set_if_there(xp, v):
        at, target = position(xp, v), v[x]
        xp.cond(at < LENGTH, lambda: target.__setitem__(at, v[a]), lambda: None)

    def branch(xp, v):
        def run(block):
            own = dict(v)
            block(xp, own)
            return own[x] + 0, own[a]

        v[x], v[a] = xp.cond(xp.sum(v[y]) > 0, lambda: run(first), lambda: run(second))

    def walk(xp, v):
        def step(state):
            at, total = state
            own = dict(v)
            first(xp, own)
            return at + 1, small(total + own[y][at])

        v[x][i] = xp.while_loop(lambda s: s[0] < LENGTH, step, (position(xp, v), v[a]))[1]

    def accumulate(xp, v):
        def step(total, element):
            own = dict(v)
            second(xp, own)
            return small(total + element + own[z][i]), element + total

        v[y][i], sums = xp.scan(step, literal, v[y] + 0)
        v[x] = small(sums)

    plain = [arithmetic, on_numbers, choose, add_in_place, set_a_view, alias, look_up, set_if_there]
    choices = plain + [branch, walk, accumulate] * (2 if depth else 0)
    return choices[rng.integers(len(choices))]


def random_block(rng, depth, length):
    statements = [random_statement(rng, depth) for _ in range(length)]

    def run(xp, variables):
        for statement in statements:
            statement(xp, variables)

    return run


def random_case(seed, dtype):
    rng = np.random.default_rng(seed)
    block = random_block(rng, depth=1, length=5)

    def f(xp, x, tree, early, late):
        variables = {"x": x, "y": tree["y"], "z": tree["more"][0], "early": early, "late": late}
        variables |= {"a": tree["more"][1], "b": late - early - 1}
        block(xp, variables)
        return {"y": variables["y"] * 1, "x": (variables["x"] + variables["a"], variables["z"] * 1)}

    def arguments(arrays):
        return arrays[0], {"y": arrays[1], "more": [arrays[2], 0.75]}, LARGE, LARGE + 0.25

    return f, arguments, (rng.integers(-8, 8, (3, BATCH, LENGTH)) / 4).astype(dtype)


def each_position(transform):
    def run(f, arguments, arrays):
        call = transform(f)
        results = [call(*arguments([x[k] for x in arrays])) for k in range(BATCH)]
        return fu.tree.map(lambda *x: fu.stack(x), *results)

    return run


def all_positions(transform):
    def run(f, arguments, arrays):
        return transform(fu.vmap(f, (0, {"y": 0, "more": [0, None]}, None, None)))(
            *arguments(arrays)
        )

    return run


def value_of_vjp(f):
    return lambda *x: fu.vjp(f, *x)[0]


WAYS = {
    "plain": each_position(lambda f: f),
    "jit": each_position(fu.jit),
    "vjp": each_position(value_of_vjp),
    "jit of vjp": each_position(lambda f: fu.jit(value_of_vjp(f))),
    "vmap": all_positions(lambda f: f),
    "jit of vmap": all_positions(fu.jit),
}


def check_law(seed, dtype, ways):
    f, arguments, data = random_case(seed, dtype)
    changed = data.copy()
    results = [f(NUMPY, *arguments(changed[:, k])) for k in range(BATCH)]
    expected = fu.tree.map(lambda *x: np.stack(x), *results)
    for way in ways:
        arrays = [fu.asarray(x) for x in data]
        found = WAYS[way](lambda *x: f(fu, *x), arguments, arrays)
        assert list(found) == list(expected)
        fu.eval(found, arrays)
        for x, reference in zip(
            fu.tree.leaves((found, arrays)), [*fu.tree.leaves(expected), *changed], strict=True
        ):
            assert_array_equal(np.array(x), reference, way, strict=True)


@pytest.mark.parametrize("seed", range(45))
def test_a_transform_keeps_values_dtypes_and_effects(seed):
    with fu.defaults(device="check"):
        check_law(seed, [np.float16, np.float32, np.float64][seed % 3], WAYS)


@pytest.mark.parametrize("way", ["jit", "jit of vjp", "vmap"])
def test_so_it_does_on_each_device(device, way):
    check_law(100 + list(WAYS).index(way), np.float32, [way])
