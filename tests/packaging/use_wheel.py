"""Runs on an installed wheel: the README's k-means, and each library that the wheel bundles."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import fusile as fu


def spread(centres, points):
    return fu.mean(fu.min(fu.sum(fu.square(fu.expand_dims(points, 1) - centres), -1), 1))


points = fu.random.uniform(fu.random.key(0), (100_000, 2))
corners = np.float32([[0, 0], [0, 1], [1, 0], [1, 1]])
centres, slope = fu.asarray(corners), fu.jit(fu.grad(spread))
for _ in range(100):
    centres = centres - slope(centres, points)
assert_allclose(centres, 0.25 + corners / 2, atol=0.01)

a = np.random.default_rng(0).normal(size=(200, 200))
assert_allclose(fu.asarray(a) @ fu.asarray(a), a @ a, atol=1e-10)
assert_allclose(fu.linalg.svdvals(fu.asarray(a)), np.linalg.svdvals(a), atol=1e-10)
assert_allclose(fu.sin(fu.asarray(a * 1e20)), np.sin(a * 1e20), atol=1e-12)

command = Path(sys.executable).with_name("fusile")
devices = subprocess.check_output([command, "devices"], text=True)
print(devices, end="")
assert not [x for x in devices.splitlines() if "shared object" in x and not x.startswith("cuda")]

with tempfile.TemporaryDirectory() as folder:
    fu.export(lambda x: x * 2, fu.Spec(a.shape, fu.float64)).save(f"{folder}/twice.fusile")
    np.save(f"{folder}/x.npy", a)
    subprocess.check_call([command, "run", "twice.fusile", "x.npy", "-o", "y.npz"], cwd=folder)
    assert_allclose(*np.load(f"{folder}/y.npz").values(), a * 2)

import ssl  # noqa: E402, F401 (the system's OpenSSL still loads after the wheel's)
