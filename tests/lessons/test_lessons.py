"""The Python lessons of examples/kernels: their results, and their kernels beside the C++ ones."""

import json
import os
import re
import runpy
import subprocess
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from canonical import canonical

import fusile as fu
import fusile.lang as fl

FILES = sorted((Path(__file__).resolve().parents[2] / "examples/kernels").glob("*.py"))
saxpy, mandelbrot, reduction, histogram, tiled, tensor_cores = (
    SimpleNamespace(**runpy.run_path(str(file))) for file in FILES
)
RANDOM = np.random.default_rng(0)


def python_lessons():
    """As kernels.cpp calls them."""
    vector = fu.ones(1000)
    yield "saxpy", saxpy.run(2.5, vector, vector)
    yield "mandelbrot", mandelbrot.run(40, 30, 100)
    yield "reduction", reduction.run(vector)
    yield "histogram", histogram.run(fu.ones(1000, dtype=fu.uint32))
    for name, matmul in tiled.run.candidates.items():
        yield name, matmul(fu.ones((50, 70)), fu.ones((70, 60)))

    a, b = fu.ones((50, 70), dtype=fu.bfloat16), fu.ones((70, 60), dtype=fu.bfloat16)
    if fl.capabilities(a.device).has_tensor_cores:
        for name, matmul in tensor_cores.on_tensor_cores.candidates.items():
            yield name, matmul(a, b)
    else:
        yield "without tensor cores", tensor_cores.run(a, b)


def own_kernel(explanation):
    """The grid and the IR of the one kernel that Fusile has not generated."""
    parts = re.split(r"^kernel \d+ of \d+: ", explanation, flags=re.MULTILINE)[1:]
    (part,) = (x for x in parts if not x.startswith("fused_"))
    grid = re.search(r"^    loops +(.*)", part, re.MULTILINE)[1]
    return grid, *canonical(part[part.index("\nkernel ") :].strip())


@pytest.mark.parametrize("device", ["check:cpu", "check:cuda", "check:opencl", "check:webgpu"])
def test_both_languages_compile_to_the_same_kernels(device):
    command = [os.environ["FUSILE_LESSON_KERNELS"], device]
    from_cpp = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    with fu.defaults(device=device):
        from_python = {name: fu.explain(x, source=True) for name, x in python_lessons()}
    assert from_python.keys() == from_cpp.keys()
    for name, text in from_python.items():
        assert own_kernel(text) == own_kernel(from_cpp[name]), name


def test_the_comparison_sees_a_small_change():
    def kernel_of(function):
        @fl.kernel
        def apply(x: fl.InOut):
            function(x, fl.global_id())

        x = fu.ones(4, device="check")
        apply.launch(fl.threads(4), x)
        return own_kernel(fu.explain(x, source=True))

    def store(x, i, value, before=lambda: None):
        before()
        x[i] = value

    kernels = [
        kernel_of(lambda x, i: store(x, i, x[i] - x[0])),
        kernel_of(lambda x, i: store(x, i, x[0] - x[i])),
        kernel_of(lambda x, i: store(x, i, x[i] - x[1])),
        kernel_of(lambda x, i: store(x, i, x[i] - x[0], fl.barrier)),
        kernel_of(lambda x, i: (fl.barrier(), store(x, i, x[i] - x[0]))),
    ]
    assert all(kernels.count(each) == 1 for each in kernels)


@pytest.fixture(params=["cpu", "check:cuda"])
def on_device(request):
    with fu.defaults(device=request.param):
        yield fu.asarray


def numpy(x):
    return np.asarray(x.to_device("cpu"))


@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 1000), (np.float64, 301)])
def test_saxpy(on_device, dtype, size):
    x, y = RANDOM.random((2, size), dtype)
    assert np.array_equal(numpy(saxpy.run(0.1, on_device(x), on_device(y))), dtype(0.1) * x + y)


def test_mandelbrot(on_device):
    pixel = np.float32(3) / np.float32(41)
    cx, cy = np.meshgrid(
        np.arange(41, dtype="f") * pixel - 2.2, np.arange(-15, 16, dtype="f") * pixel
    )
    x, y, steps = cx, cy, np.zeros(cx.shape, int)
    for _ in range(30):
        stays = x * x + y * y < 4
        x, y = np.where(stays, x * x - y * y + cx, x), np.where(stays, 2 * x * y + cy, y)
        steps += stays
    assert np.array_equal(numpy(mandelbrot.run(41, 31, 30)), steps)


def test_reduction_and_histogram(on_device):
    keys = RANDOM.integers(256, size=20_004, dtype=np.uint32)
    assert reduction.run(on_device(keys.astype("f"))).item() == keys.sum()
    assert np.array_equal(numpy(histogram.run(on_device(keys))), np.bincount(keys))


def test_products(on_device):
    a, b = (RANDOM.integers(-1, 2, shape).astype("f") for shape in [(35, 100), (100, 18)])
    assert np.array_equal(numpy(tiled.run(on_device(a), on_device(b))), a @ b)
    narrow = [on_device(x.astype(ml_dtypes.bfloat16)) for x in (a, b)]
    has_cores = fl.capabilities(narrow[0].device).has_tensor_cores
    run = (
        tensor_cores.on_tensor_cores.candidates["128 x 128 x 32"] if has_cores else tensor_cores.run
    )
    assert np.array_equal(numpy(run(*narrow).astype(fu.float32)), a @ b)
