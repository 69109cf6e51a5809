from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fusile as fu

X = np.float32([[1, 2], [3, 4], [5, 7]])
W = np.float32([0.5, -1])


def loss(parameters, x):
    errors = x @ parameters["layer"][0] + parameters["bias"]
    return fu.sum(errors**2), {"errors": errors, "name": "squares"}


def test_gradients_of_trees(device):
    step = fu.jit(fu.value_and_grad(loss, argnums=(0, 1), has_aux=True))
    (value, aux), (gradient, by_x) = step({"layer": [W], "bias": 2.0, "unused": None}, X)
    errors = X @ W + 2
    assert (float(value), aux["name"], gradient["unused"]) == (errors @ errors, "squares", None)
    assert_allclose(gradient["layer"][0], 2 * X.T @ errors)
    assert_allclose(gradient["bias"], 2 * errors.sum())
    assert_allclose(by_x, 2 * np.outer(errors, W))
    assert by_x.device == device


def test_jit_traces_once_for_each_signature():
    traces = []

    def scaled(x, factor, repeats=1):
        traces.append(repeats)
        return fu.tile(x * factor, repeats)

    jitted, x = fu.jit(scaled, static_argnames="repeats"), fu.asarray(W, dtype=fu.float16)
    assert [jitted(x, factor).tolist() for factor in (2.0, 4.0)] == [[1, -2], [2, -4]]
    assert jitted(x, 2.0).dtype == fu.float16
    assert [jitted(x, 1.0, n).size for n in (2, 3, 2)] == [4, 6, 4]
    assert jitted(x, factor=1.0, repeats=4).size == 8
    assert traces == [1, 2, 3, 4]


def test_a_dataclass_goes_through_with_its_arrays():
    @dataclass(frozen=True)
    class Box:
        values: fu.Array

    @fu.jit
    def clipped(box):
        box.values[box.values < 0] = 0
        return box

    box = Box(fu.asarray(W))
    assert (clipped(box).values.tolist(), box.values.tolist()) == ([0.5, 0], [0.5, 0])


def test_forward_and_reverse_products():
    def f(a, b):
        return {"y": fu.sin(a) * b}, "aux"

    _, tangent, aux = fu.jvp(f, (W, 2.0), (fu.ones(2), 1.0), has_aux=True)
    assert_allclose(tangent["y"], 2 * np.cos(W) + np.sin(W), 1e-6)
    _, pull_back, aux = fu.vjp(f, W, 2.0, has_aux=True)
    by_a, by_b = pull_back({"y": fu.ones(2)})
    assert_allclose([*by_a.tolist(), float(by_b)], [*2 * np.cos(W), np.sin(W).sum()], 1e-6)
    assert aux == "aux"
    assert_allclose(fu.jacobian(lambda w: X @ w)(W), X)
    assert_allclose(fu.hessian(lambda w: fu.sum((X @ w) ** 2))(W), 2 * X.T @ X)


def test_vmap_takes_axes_as_trees():
    def f(pair, n, shift):
        return {"dot": pair["a"] @ pair["b"] + shift, "same": fu.ones(n)}

    mapped = fu.vmap(f, ({"a": 1, "b": None}, None), {"dot": 0, "same": None})
    found = mapped({"a": X.T, "b": fu.asarray(W)}, 2, shift=X[:, 0])
    assert_allclose(found["dot"], X @ W + X[:, 0])
    assert found["same"].shape == (2,)
    assert_allclose(fu.vmap(fu.grad(lambda x: x @ x))(X), 2 * X)


def test_control_flow():
    @fu.jit
    def collatz(n):
        def step(state):
            return fu.cond(state[0] % 2, lambda n: 3 * n + 1, lambda n: n // 2, state[0]), state[
                1
            ] + 1

        return fu.while_loop(lambda state: state[0] > 1, step, (n, 0))[1]

    assert int(collatz(fu.asarray(27))) == 111
    last, earlier = fu.scan(lambda total, row: (total + row, total), fu.zeros(2), X)
    assert_allclose(fu.concat([earlier[1:], last[None]]), X.cumsum(0))
    assert fu.grad(lambda x: fu.scan(lambda y, _: (y * x, None), 1.0, length=3)[0])(2.0) == 12


def test_under_vmap_positions_that_are_off_do_nothing(device):
    table, links = fu.asarray([10, 20, 30]), fu.asarray([1, 2, 3])

    def look_up(i):
        return fu.cond(i < 3, lambda: table[i], lambda: -1)

    def count_links(i):
        return fu.while_loop(lambda s: s[0] < 3, lambda s: (links[s[0]], s[1] + 1), (i, 0))[1]

    def count_down(n):
        return fu.cond(
            n > 0, lambda: fu.while_loop(lambda k: k != 0, lambda k: k - 1, n), lambda: n
        )

    assert fu.vmap(look_up)(fu.asarray([1, 3])).tolist() == [20, -1]
    assert fu.vmap(fu.vmap(look_up))(fu.asarray([[3, 3], [7, 0]])).tolist() == [[-1, -1], [-1, 10]]
    assert fu.vmap(count_links)(fu.asarray([0, 2, 3])).tolist() == [3, 1, 0]
    assert fu.vmap(count_down)(fu.asarray([2, -1])).tolist() == [0, -1]
    assert fu.vmap(count_down)(fu.asarray([-2, -1])).tolist() == [-2, -1]
    with pytest.raises(IndexError):
        fu.eval(fu.vmap(look_up)(fu.asarray([-4, 3])))


@pytest.mark.parametrize("rows", [[[1, 2], [-1, -3]], [[-2, 0], [-1, -3]]])
def test_a_branch_that_is_not_taken_adds_nothing_to_a_gradient(device, rows):
    def loss(x, w):
        def one(row):
            return fu.cond(row[0] > 0, lambda: fu.log(row) @ w, lambda: fu.sum(row))

        return fu.sum(fu.vmap(one)(x))

    rows, w = np.float32(rows), np.float32([2, 3])
    dx, dw = fu.grad(loss, (0, 1))(rows, w)
    assert_allclose(dx, [w / row if row[0] > 0 else [1, 1] for row in rows], 1e-6)
    assert_allclose(dw, sum((np.log(row) for row in rows if row[0] > 0), np.zeros(2)), 1e-6, 1e-6)


def test_values_can_be_read_under_a_derivative_after_any_op(device):
    seen = []

    def f(x):
        total, _ = fu.scan(lambda total, row: (total + row, None), 0.0, x)
        chosen = fu.cond(total > 0, lambda: total * 2, lambda: total)
        y = fu.checkpoint(lambda: chosen + fu.nn.layer_norm(x)[0])()
        seen.extend([float(total), float(chosen), float(y)])
        return y

    fu.grad(f)(fu.asarray([1.0, 3.0]))
    assert_allclose(seen, [4, 8, 7], 1e-5)


def test_vmap_draws_once_for_each_key(device):
    keys = fu.random.split(fu.random.key(1), 3)
    expected = [
        fu.random.bits(fu.random.fold_in(fu.random.key(1), i), 2).tolist() for i in range(3)
    ]
    assert fu.vmap(lambda key: fu.random.bits(key, 2))(keys).tolist() == expected
    assert [fu.random.bits(key, 2).tolist() for key in keys] == expected


def test_rules_of_ones_own():
    reversed_slope = fu.custom_vjp(lambda a, b: a * b, lambda a, b, y, dy: (-dy * b, None))
    assert fu.tree.map(float, fu.grad(reversed_slope, (0, 1))(2.0, 3.0)) == (-3, 0)
    assert fu.grad(fu.custom_jvp(fu.floor, lambda x, y, dx: 5 * dx))(1.5) == 5
    assert fu.vmap(fu.custom_vmap(fu.abs, fu.negative))(W).tolist() == [-0.5, 1]
    assert fu.grad(fu.checkpoint(lambda x: x * fu.detach(x)))(3.0) == 3


def test_optimisers_take_their_first_steps():
    parameters, gradients = {"w": fu.asarray(W)}, {"w": fu.asarray([2.0, -4.0])}
    sgd = fu.nn.sgd_step(fu.nn.sgd_init(parameters), gradients, 0.25, momentum=0.9)
    adamw = fu.nn.adamw_step(fu.nn.adamw_init(parameters), gradients, 0.25, weight_decay=0)
    assert sgd.parameters["w"].tolist() == [0, 0]
    assert_allclose(adamw.parameters["w"], [0.25, -0.75], 1e-6)


def test_mistakes_come_through_whole():
    with pytest.raises(ZeroDivisionError):
        fu.jit(fu.grad(lambda x: x * (1 // 0)))(W)
    with pytest.raises(ValueError, match="only tracing"):
        fu.jit(lambda x: x if x[0] > 0 else -x)(W)
    with pytest.raises(TypeError, match="has_aux"):
        fu.grad(loss)({"layer": [W], "bias": 2.0}, X)
    with pytest.raises(TypeError, match="differ in structure"):
        fu.jvp(lambda x: x, ([W],), ((W,),))
