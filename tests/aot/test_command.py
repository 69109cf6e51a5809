"""`fusile inspect`, `run`, `bench` and `compile`, on a saved graph."""

import ctypes
import subprocess

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from safetensors.numpy import load_file, save_file
from targets import target_names

import fusile as fu

DEVICE_ERROR = 7
WEIGHTS = np.arange(6, dtype=np.float32).reshape(3, 2)
X = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
SHIFT = np.float32([0.5, -1])
EXPECTED = np.tanh(np.float64(X) @ WEIGHTS + SHIFT)
# It would end a comment, a C string and a JavaScript string.
ODD_NAME = 'x */ "`\\\n?'


def save_model(path, batch, name="x"):
    weights = fu.asarray(WEIGHTS)
    specs = fu.Spec((batch, 3), fu.float32, name), fu.Spec((2,), fu.float32, "shift")
    fu.export(lambda x, shift: fu.tanh(x @ weights + shift), *specs).save(path)


@pytest.fixture
def fusile(build, tmp_path):
    """Runs the command in a folder that has a model and its inputs."""
    save_model(tmp_path / "a model.fusile", fu.Dim("batch", max=8))
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "shift.npy", SHIFT)

    def run(*arguments, fails=False):
        command = [build / "bin/fusile", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode != 0) == fails, done.stderr
        return done.stderr if fails else done.stdout

    return run


def test_inspect_shows_sizes_inputs_and_weights(fusile):
    shown = fusile("inspect", "a model.fusile", "--ops")
    for part in "batch: 1 to 8", "x: float32 (batch, 3)", "float32 (batch, 2)", "24 bytes", "tanh":
        assert part in shown


def test_inspect_lists_the_kernels_of_a_call(fusile):
    shown = fusile("inspect", "a model.fusile", "--kernels", "--dim", "batch=5")
    for part in "batch = 5", "kernel 1 of", "(5, 2) float32":
        assert part in shown


def test_run_takes_inputs_in_order_by_name_or_from_an_archive(fusile, tmp_path):
    np.savez(tmp_path / "all.npz", shift=SHIFT, x=X)
    save_file({"shift": SHIFT, "x": X}, tmp_path / "all.safetensors")
    for inputs in "x.npy shift.npy", "shift=shift.npy x.npy", "all.npz", "all.safetensors":
        fusile("run", "a model.fusile", *inputs.split(), "--device", "cpu", "-o", "y.npy")
        assert_allclose(np.load(tmp_path / "y.npy"), EXPECTED, atol=1e-5)
        (tmp_path / "y.npy").unlink()
    fusile("run", "a model.fusile", "all.npz", "-o", "y.safetensors")
    assert_allclose(*load_file(tmp_path / "y.safetensors").values(), EXPECTED, atol=1e-5)
    assert f"{EXPECTED[0, 0]:.7f}"[:5] in fusile("run", "a model.fusile", "all.npz")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("run x.npy", "the input 'shift' is missing"),
        ("run y=x.npy", "no input named 'y'; its inputs are x, shift"),
        ("run x.npy shift.npy x=x.npy", "'x' is given twice"),
        ("run x.npy shift.npy x.npy", "no input left for x.npy"),
        ("run shift.npy x.npy", "has shape (2,)"),
        ("bench --dim length=2", "no size named 'length'; its sizes are batch"),
        ("bench --dim batch=9", "at most 8"),
        ("bench --dim batch=2x", "use batch=N"),
        ("compile -o out --name ../up", "cannot be named"),
        ("compile -o out --target tpu", "use cpu, cuda"),
    ],
)
def test_a_mistake_is_named(fusile, arguments, reason):
    subcommand, *rest = arguments.split()
    assert reason in fusile(subcommand, "a model.fusile", *rest, fails=True)


def test_bench_calls_it_at_the_given_sizes(fusile):
    shown = fusile("bench", "--dim", "batch=7", "a model.fusile", "--seconds", "0", "--profile")
    assert "batch = 7" in shown
    assert "of 3 calls" in shown


PROGRAM = """#include <model.h>
int main(void) {
    float x[] = {0, 0, 0, 1, 0, 0}, shift[] = {0, -1}, y[4];
    if (model_a_model(9, x, shift, y, NULL) != FUSILE_SHAPE_ERROR) return 1;
    return model_a_model(2, x, shift, y, NULL) || y[1] > -0.7615f || y[1] < -0.7616f || y[3] != 0;
}"""


def test_compile_writes_all_that_a_c_program_needs(fusile, tmp_path):
    fusile("compile", "a model.fusile", "-o", "the output")
    output = tmp_path / "the output"
    assert sorted(path.name for path in output.iterdir()) == ["include", "lib"]
    (tmp_path / "main.c").write_text(PROGRAM)
    flags = "-I", output / "include", "-L", output / "lib", "-lmodel", "-lm"
    subprocess.check_call(["cc", tmp_path / "main.c", *flags, "-o", tmp_path / "app"])
    assert subprocess.call(tmp_path / "app") == 0


def test_names_in_a_file_stay_text(fusile, tmp_path):
    save_model(tmp_path / "2 class.fusile", fu.Dim("int", max=8), ODD_NAME)
    assert "\\x0a" in fusile("inspect", "2 class.fusile")
    targets = "--target", "cpu:x86-64-v2,web"
    fusile("compile", "2 class.fusile", "-o", ".", "--name", "odd", "--shared", *targets)
    assert ODD_NAME.encode() in (tmp_path / "lib/libodd.so").read_bytes()
    assert "x */" not in (tmp_path / "web/odd.js").read_text()
    subprocess.check_call(["c++", "-fsyntax-only", "-Iinclude", "include/odd.hpp"], cwd=tmp_path)

    y = np.empty((5, 2), np.float32)
    function = ctypes.CDLL(tmp_path / "lib/libodd.so").odd_graph_2_class
    assert function(ctypes.c_int64(5), X.ctypes, SHIFT.ctypes, y.ctypes, None) == 0
    assert_allclose(y, EXPECTED, atol=1e-5)


def test_a_vendors_libraries_multiply_and_convolve_at_any_size(fusile, build, tmp_path):
    if "CUDAToolkit_NVCC_EXECUTABLE:FILEPATH=/" not in (build / "CMakeCache.txt").read_text():
        pytest.skip("the CUDA toolkit is not installed")
    random = np.random.default_rng(1)
    filters, matrix = (np.float32(random.normal(size=x)) for x in [(4, 2, 3, 3), (64, 32)])
    kept = fu.asarray(filters), fu.asarray(matrix)
    fu.export(
        lambda x: fu.reshape(fu.conv2d(x, kept[0]), (-1, 64)) @ kept[1],
        fu.Spec((fu.Dim("batch", min=17, max=32), 2, 6, 6), fu.float32),
    ).save(tmp_path / "net.fusile")
    options = "--target", "cuda:compute_80", "--vendor-libraries", "--shared"
    fusile("compile", "net.fusile", "-o", ".", *options)
    library, session = ctypes.CDLL(tmp_path / "lib/libmodel.so"), ctypes.c_void_p()
    status = library.model_cuda_open(None, ctypes.byref(session))
    if "cuda" not in target_names(build):
        assert status == DEVICE_ERROR
        return
    assert status == 0
    for batch in 17, 32:
        x, y = np.float32(random.normal(size=(batch, 2, 6, 6))), np.empty((batch, 32), np.float32)
        arrays = x, y, np.int64([batch])
        buffers = (ctypes.c_void_p * 3)(*(array.ctypes.data for array in arrays))
        assert library.model_cuda_run_from_host(session, 0, buffers) == 0
        windows = sliding_window_view(np.float64(x), (3, 3), (2, 3))
        expected = np.einsum("ncyxij,ocij->noyx", windows, filters).reshape(-1, 64) @ matrix
        assert_allclose(y, expected, atol=1e-3)
    library.model_cuda_close(session)


def test_a_size_with_no_max_cannot_be_compiled(fusile, tmp_path):
    save_model(tmp_path / "open ended.fusile", fu.Dim("batch"))
    message = fusile("compile", "open ended.fusile", "-o", "out", fails=True)
    assert (
        "open ended.fusile: error: in the graph 'open_ended': the size batch has no max" in message
    )
    assert not list((tmp_path / "out").iterdir())
