import numpy as np
import pytest
from remote import widen


def signal(rng, shape, dtype):
    values = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)


# One stage, two, three, a prime that is multiplied whole, and one that is convolved.
@pytest.mark.parametrize("length", [1, 12, 100, 67, 2 * 521, 8192])
def test_every_kind_of_length(fu, rng, length):
    if fu.is_interpreted:
        length = min(length, 128)
    for dtype in fu.dtypes("FD", math=True):
        x = signal(rng, (2, length), dtype)
        fu.expect_close(fu.fft_fft(x), np.fft.fft(widen(x)), dtype, 0.2)


@pytest.mark.parametrize("length", [128, 1000, 4096])
def test_real_results_fuse_with_the_last_stage(fu, rng, length):
    x = signal(rng, length, "F")
    fu.expect_close(fu.abs(fu.fft_fft(x)), abs(np.fft.fft(widen(x))), "f")
    fu.expect_close(fu.fft_irfft(x, -1, n=length), np.fft.irfft(widen(x), length), "f")


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_lengths_and_norms_along_an_axis(cpu, rng, name):
    x = signal(rng, (7, 3), "d" if name in ("rfft", "ihfft") else "D")
    for n, norm in (None, "backward"), (4, "ortho"), (15, "forward"):
        expected = getattr(np.fft, name)(x, n, 0, norm)
        cpu.expect_close(cpu.call(f"fft.{name}", x, 0, n=n, norm=norm), expected, expected.dtype)


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_several_axes(cpu, rng, name):
    x = signal(rng, (4, 3, 6), "d" if name == "rfftn" else "D")
    for s, axes in (None, None), ([5, 4], [2, 0]):
        expected = getattr(np.fft, name)(x, s, axes)
        cpu.expect_close(cpu.call(f"fft.{name}", x, axes, s=s), expected, expected.dtype)


def test_quarter_turns_are_exact(fu):
    fu.expect(fu.fft_fft(np.float32([0, 1, 0, 0])), np.complex64([1, -1j, -1, 1j]))


def test_frequencies_and_shifts(cpu):
    for n in 1, 6, 7:
        x = np.arange(2 * n).reshape(2, n)
        cpu.expect_close(cpu.fft_fftfreq(n, d=0.1), np.fft.fftfreq(n, 0.1), np.float32)
        cpu.expect_close(cpu.fft_rfftfreq(n), np.fft.rfftfreq(n), np.float32)
        cpu.expect(cpu.fft_fftshift(x), np.fft.fftshift(x))
        cpu.expect(cpu.fft_ifftshift(x, 1), np.fft.ifftshift(x, 1))
