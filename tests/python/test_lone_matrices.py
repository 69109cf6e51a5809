"""A chain of small matrices with no batch, whose elements a CPU spreads over its lanes."""

import numpy as np
import pytest
from checks import assert_close, normal

import fusile as fu


def kalman_step(xp, mean, covariance, motion, sensor):
    predicted = motion @ mean
    spread = motion @ covariance @ motion.mT + 1
    shared = sensor @ spread
    gain = xp.linalg.solve(shared @ sensor.mT, shared).mT
    return predicted - gain @ (sensor @ predicted), spread - gain @ shared


def mixed_rows(xp, a, b):
    """Neighbours come from unlike ops, and some from each other."""
    product = a @ b
    pieces = [product[:1], xp.where(product[1:2] > 0, a[:1], product[:1] * 3), product[2:] @ b]
    return xp.concat(pieces) @ a.mT


@pytest.mark.parametrize("name", ["cpu", "check:cpu"])
@pytest.mark.parametrize(("order", "dtype"), [(3, "f"), (4, "f"), (4, "d"), (3, "F")])
def test_kalman_step(name, order, dtype):
    root = normal(0, order, order, dtype=dtype)
    inputs = [normal(1, order, 1, dtype=dtype), root @ root.T + np.eye(order, dtype=dtype), root]
    inputs.append(normal(2, 2, order, dtype=dtype))
    found = kalman_step(fu, *(fu.asarray(x, device=name) for x in inputs))
    fu.eval(found)
    expected = kalman_step(np, *(x.astype(np.result_type(x, "d")) for x in inputs))
    for ours, theirs in zip(found, expected, strict=True):
        assert_close(ours, theirs, 1e-4)


@pytest.mark.parametrize("name", ["cpu", "check:cpu"])
@pytest.mark.parametrize(("order", "dtype"), [(3, "i"), (4, "f"), (4, "h"), (3, "d")])
def test_unlike_neighbours(name, order, dtype):
    a, b = np.random.default_rng(order).integers(-3, 4, (2, order, order)).astype(dtype)
    found = mixed_rows(fu, fu.asarray(a, device=name), fu.asarray(b, device=name))
    np.testing.assert_array_equal(found, mixed_rows(np, a, b))


def test_it_takes_vectors():
    inputs = normal(0, 4, 1), normal(1, 4, 4), normal(2, 4, 4), normal(3, 2, 4)
    step = kalman_step(fu, *(fu.asarray(x, device="cpu") for x in inputs))
    assert "x float> @llvm.fma" in fu.explain(step, source=True)
