"""Each way of mapping an FFT to a device, and the elementwise ops that join its kernels."""

import os
import re

import numpy as np
import pytest
from checks import assert_close, inexact_dtypes, normal

import fusile as fu


@pytest.fixture(params=os.environ.get("FUSILE_TEST_DEVICES", "cpu,check:cuda").split(","))
def device(request):
    with fu.defaults(device=request.param):
        yield fu.default_device()


def kernels_of(formula, *inputs):
    """Checks the formula against NumPy's in float64, and names its kernels but for the tables."""
    results = formula(fu, *map(fu.asarray, inputs))
    names = re.findall(r"^kernel \d+ of \d+: (\w+)", fu.explain(results), re.MULTILINE)
    expected = formula(np, *(x.astype(np.result_type(x, "d")) for x in inputs))
    if not isinstance(results, tuple):
        results, expected = [results], [expected]
    for found, wanted in zip(results, expected, strict=True):
        assert_close(found, wanted, 1e-6)
    return [name for name in names if name != "fft_twiddles"]


def has_small_groups(device):
    return "webgpu" in device.name or device.name == "check"


# Rows that a CPU transposes; a first radix that fills its lanes, or leaves some idle, or is a prime
# past them; and stages whose butterflies do not fill a GPU's group.
@pytest.mark.parametrize("shape", [(19, 20), (2, 1024), (2, 729), (1, 31 * 31), (3, 1500)])
def test_a_row_is_one_kernel(device, shape):
    for dtype in inexact_dtypes("FD" if shape[1] == 729 else "F"):
        z = normal(0, *shape, dtype=dtype)
        kernels = kernels_of(lambda xp, z: xp.fft.ifft(z), z)
        assert kernels == ["fft"] or (has_small_groups(device) and set(kernels) == {"fft"})


@pytest.mark.parametrize("length", [24, 600])
def test_a_spectrogram_is_one_kernel(device, length):
    frames, window = normal(1, 21, length), normal(2, length)

    def power_and_magnitude(xp, frames, window):
        terms = xp.fft.rfft(frames * window)
        return xp.real(terms) ** 2 + xp.imag(terms) ** 2, xp.abs(terms)

    kernels = kernels_of(power_and_magnitude, frames, window)
    assert kernels == ["fft"] or (device.name, length) == ("check", 600)  # its groups have 16


def test_a_filter_has_no_kernel_but_its_transforms(device):
    def filtered(xp, image, response):
        return xp.fft.ifftn(xp.fft.fftn(image) * response)[:, :30] + 1

    assert kernels_of(filtered, normal(3, 20, 36), normal(4, 20, 36)) == ["fft"] * 4


@pytest.mark.parametrize("length", [7, 12, 96])
def test_a_gpu_convolves_a_row_in_one_kernel(device, length):
    def convolved(xp, z, response):
        return xp.abs(xp.fft.ifft(xp.fft.fft(z + 1) * response))

    z, response = normal(11, 5, length, dtype="F"), normal(12, length, dtype="F")
    assert kernels_of(convolved, z, response) == ["fft"] * (2 if "cpu" in device.name else 1)


def test_pads_and_crops_join_the_first_and_the_last_pass(device):
    length = 40_000 if device.name == "cpu" else 3200

    def cropped(xp, z, gain):
        return xp.fft.fft(z * gain, n=length, axis=0)[: length - 5] * gain

    z = normal(5, length - 7, 9, dtype="F")
    assert set(kernels_of(cropped, z, normal(6, 9))) == {"fft"}


def test_an_inverse_gives_its_pairs_to_a_window(device):
    terms, window = normal(7, 3, 257, dtype="F"), normal(8, 500)
    kernels = kernels_of(lambda xp, z, w: xp.fft.irfft(z)[:, :500] * w, terms, window)
    assert kernels[-1] == "fft"


@pytest.mark.parametrize(
    "formula",
    [
        lambda xp, z: (lambda y: (y, y * 2))(xp.fft.fft(z)),
        lambda xp, z: (lambda y: (y, xp.fft.fft(y)))(z * 2),
        lambda xp, z: (lambda y: y * xp.flip(y, axis=1))(xp.fft.fft(z)),
        lambda xp, z: xp.fft.fft(z.T * 2).T + 1,
        lambda xp, z: xp.fft.fft(z)[:, 1:] + 1,
        lambda xp, z: xp.fft.fft(z)[:8] + 1,
        lambda xp, z: xp.fft.fftshift(xp.fft.fft(xp.roll(z, 3, axis=1))),
        lambda xp, z: xp.fft.fft(z) * xp.fft.fft(z + 1),
        lambda xp, z: xp.fft.fft(z) * z,
    ],
    ids=[
        "kept",
        "operand",
        "flipped",
        "transposed",
        "shifted",
        "some rows",
        "rolled",
        "two",
        "own",
    ],
)
def test_neighbours_that_may_not_join(device, formula):
    kernels_of(formula, normal(9, 16, 16, dtype="F"))


def test_an_update_waits_for_the_transform_that_reads_its_base(device):
    z = normal(10, 4, 16, dtype="F")

    @fu.jit
    def step(x):
        x = fu.fft.fft(x)
        doubled = x * 2
        x[0] = 0
        return fu.fft.fft(doubled + x)

    terms = np.fft.fft(z.astype("D"))
    assert_close(step(fu.asarray(z)), np.fft.fft(terms * np.array([[2], [3], [3], [3]])))


def test_transforms_share_their_twiddles():
    z = fu.asarray(normal(14, 3, 60, dtype="F"), device="cpu")
    assert fu.explain(fu.fft.ifft(fu.fft.fft(z) * 2)).count("fft_twiddles") == 1


def test_a_gradient_with_roots_of_unity_is_saved(tmp_path):
    energy = fu.grad(lambda x: fu.sum(fu.fft.irfft(fu.fft.rfft(x)) ** 2))
    fu.export(energy, fu.Spec((fu.Dim("rows"), 12), fu.float32)).save(tmp_path / "energy.fusile")
    x = normal(13, 3, 12)
    assert_close(fu.load_graph(tmp_path / "energy.fusile")(fu.asarray(x)), 2 * x)
