"""Holds a function to a float64 reference: plainly, under each transform, and from a file."""

import os
import tempfile
from pathlib import Path

import numpy as np

import fusile as fu

HAS_GPU = "cuda" in os.environ.get("FUSILE_TEST_DEVICES", "").split(",")
WITH_TENSOR_CORES = "cuda" if HAS_GPU else "check:cuda:small"


def normal(seed, *shape, dtype="f"):
    real, imag = np.random.default_rng(seed).normal(size=(2, *shape))
    return np.asarray(real + 1j * imag if dtype in "FD" else real, dtype)


def is_inexact(x):
    return x.dtype.kind in "fc"


def widened(x):
    return x.astype(np.result_type(x, "d")) if is_inexact(x) else x


def has_float64():
    return "webgpu" not in fu.default_device().name


def inexact_dtypes(codes="fdFD"):
    return [code for code in codes if has_float64() or code in "fF"]


def assert_close(found, expected, tolerance=1e-5):
    """Relative to the largest element. The tolerance is float32's, and shrinks for float64."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    if not is_inexact(found):
        np.testing.assert_array_equal(found, expected)
        return
    scale = np.finfo(found.dtype).eps / np.finfo("f").eps
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale * size)


def check_derivatives(function, reference, inputs, tolerance):
    """Along one random direction, against central differences of the reference."""
    moving = [place for place, x in enumerate(inputs) if is_inexact(x)]
    steps = [
        normal(place, *inputs[place].shape, dtype=inputs[place].dtype.char) for place in moving
    ]

    def at(f, fixed, changed):
        replaced = dict(zip(moving, changed, strict=True))
        return f(*(replaced.get(place, x) for place, x in enumerate(fixed)))

    def shifted(h):
        changed = [widened(inputs[i]) + h * widened(d) for i, d in zip(moving, steps, strict=True)]
        return at(reference, inputs, changed)

    slope = (shifted(1e-6) - shifted(-1e-6)) / 2e-6
    arrays = [fu.asarray(x) for x in inputs]
    primals = tuple(arrays[place] for place in moving)
    result, tangent = fu.jvp(
        lambda *x: at(function, arrays, x), primals, tuple(map(fu.asarray, steps))
    )
    limit = tolerance * np.abs(slope).max()
    np.testing.assert_allclose(tangent, slope, rtol=0, atol=limit)

    weights = normal(9, *result.shape, dtype=np.asarray(result).dtype.char)
    cotangents = fu.vjp(lambda *x: at(function, arrays, x), *primals)[1](fu.asarray(weights))
    total = sum(np.sum(np.asarray(c) * d) for c, d in zip(cotangents, steps, strict=True))
    assert abs(total.real - np.sum(slope * weights).real) <= limit * np.linalg.norm(weights)


def check(function, reference, *inputs, tolerance=1e-5, transforms=True):
    """Transforms make the same ops for every device, so the slow compilers are spared them."""
    expected = reference(*map(widened, inputs))
    arrays = [fu.asarray(x) for x in inputs]
    result = function(*arrays)
    assert_close(result, expected, tolerance)
    if not transforms or not fu.default_device().name.startswith(("cpu", "cuda")):
        return
    pairs = [fu.stack([fu.flip(x, axis=0) if x.ndim else x, x]) for x in arrays[:1]]
    assert_close(fu.vmap(lambda x: function(x, *arrays[1:]))(*pairs)[1], expected, tolerance)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "op.fusile"
        fu.export(function, *(fu.Spec(x.shape, x.dtype) for x in arrays)).save(path)
        assert_close(fu.load_graph(path)(*arrays), expected, tolerance)
    if is_inexact(np.asarray(result)) and any(map(is_inexact, inputs)):
        check_derivatives(function, reference, inputs, 20 * tolerance)
