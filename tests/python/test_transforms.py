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


def test_a_traced_function_leaves_the_callers_names_alone():
    @dataclass(frozen=True)
    class Box:
        values: fu.Array

    @fu.jit
    def clipped(box):
        box.values[box.values < 0] = 0
        return box

    box = Box(fu.asarray(W))
    assert (clipped(box).values.tolist(), box.values.tolist()) == ([0.5, 0], [0.5, -1])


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
