"""Fourier transforms in each of their forms, and what is built on them, against SciPy."""

import numpy as np
import pytest
import scipy.fft
from checks import assert_close, check, normal
from scipy import signal

import fusile as fu


# One butterfly, several stages, every kind of radix, a large prime, and several passes.
@pytest.mark.parametrize("shape", [(3, 14), (9, 512), (2, 2 * 3 * 5 * 31), (2, 37), (1, 4800)])
def test_lengths(device, shape):
    z = normal(0, *shape, dtype="F")
    check(fu.fft.ifft, np.fft.ifft, z, tolerance=1e-6, transforms=shape[1] < 40)
    check(fu.fft.rfft, np.fft.rfft, z.real, tolerance=1e-6, transforms=shape[1] < 40)
    check(fu.fft.irfft, np.fft.irfft, z, tolerance=1e-6, transforms=shape[1] < 40)


@pytest.mark.parametrize("length", [24, 640])
def test_an_axis_in_the_middle(device, length):
    z = normal(1, 2, length, 3, dtype="F")
    check(lambda x: fu.fft.fft(x, axis=1), lambda x: np.fft.fft(x, axis=1), z, tolerance=1e-6)


@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_cosine_transforms(kind):
    for norm, x in (
        ("backward", normal(2, 3, 8)),
        ("ortho", normal(3, 2, 7)),
        ("forward", normal(4, 2)),
    ):
        options = {"type": kind, "norm": norm}
        assert_close(fu.fft.idct(fu.asarray(x), **options), scipy.fft.idct(x, **options))
        check(
            lambda v, o=options: fu.fft.dct(v, **o),
            lambda v, o=options: scipy.fft.dct(v, **o),
            x,
            transforms=norm == "ortho",
        )


def test_short_time_transforms(device):
    frames = signal.ShortTimeFFT(signal.get_window("hann", 16), 4, 1, phase_shift=None)
    x = normal(5, 2, 50)
    check(lambda v: fu.fft.stft(v, 16), lambda v: frames.stft(v, 0, 13, padding="even"), x)
    options = {"hop": 5, "window": fu.asarray(np.hamming(13).astype("f"))}
    check(
        lambda v: fu.fft.istft(fu.fft.stft(v, 16, **options), 16, length=50, **options),
        lambda v: v,
        x,
    )


@pytest.mark.parametrize(("mode", "dtype"), [("full", "f"), ("same", "f"), ("valid", "F")])
def test_convolution(device, mode, dtype):
    check(
        lambda a, b: fu.fft.convolve(a, b, axes=(1, 2), mode=mode),
        lambda a, b: np.array([signal.convolve(x, b[0], mode, "direct") for x in a]),
        normal(6, 2, 9, 12, dtype=dtype),
        normal(7, 1, 4, 3, dtype=dtype),
    )
