"""Resampling, and convolutions and pooling of volumes, against SciPy and plain NumPy."""

import functools
import itertools

import numpy as np
import pytest
from checks import check, normal
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from scipy import ndimage, signal

import fusile as fu


def keys_cubic(t, a):
    return np.where(
        t <= 1, (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t**3 - 5 * t**2 + 8 * t - 4)
    ) * (t < 2)


def resizing_matrix(old, new, mode, align_corners=False, antialias=False):
    centres = (
        np.linspace(0, old - 1, new) if align_corners else (np.arange(new) + 0.5) * old / new - 0.5
    )
    places = np.arange(old) if antialias else np.arange(-3, old + 3)
    t = abs(places - centres[:, None]) / (max(old / new, 1) if antialias else 1)
    weights = (
        np.maximum(1 - t, 0) if mode == "linear" else keys_cubic(t, -0.5 if antialias else -0.75)
    )
    return weights / weights.sum(1, keepdims=True) @ np.eye(old)[places.clip(0, old - 1)]


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("options", [{}, {"align_corners": True}, {"antialias": True}], ids=str)
def test_resize(device, mode, options):
    down, across = resizing_matrix(17, 5, mode, **options), resizing_matrix(6, 11, mode, **options)
    check(
        lambda x: fu.resize(x, (5, 11), mode=mode, **options),
        lambda x: down @ x @ across.T,
        normal(0, 2, 17, 6),
    )


def test_resize_of_pixels(device):
    photo = np.random.default_rng(0).integers(0, 256, (6, 10, 3), "B")
    for mode, shift in ("nearest", 0), ("nearest_exact", 0.5):
        rows, columns = ((np.arange(new) + shift) * old // new for old, new in [(6, 9), (10, 4)])
        found = fu.resize(fu.asarray(photo), (9, 4), mode=mode, channels="last")
        assert_array_equal(found, photo[rows.astype(int)][:, columns.astype(int)])
    found = fu.resize(fu.asarray(photo), (12, 10), mode="cubic", channels="last")
    expected = np.tensordot(resizing_matrix(6, 12, "cubic"), photo, 1).round().clip(0, 255)
    assert found.dtype == fu.uint8
    assert_array_equal(found, expected)


def sampled_by_scipy(x, grid, mode, padding, align_corners):
    sizes = np.array(x.shape[2:])
    unit = (grid[..., ::-1] + 1) / 2
    points = np.moveaxis(unit * (sizes - 1) if align_corners else unit * sizes - 0.5, -1, 1)
    borders = {"zeros": "grid-constant", "border": "nearest"}
    border = borders.get(padding, "mirror" if align_corners else "reflect")
    sample = functools.partial(ndimage.map_coordinates, order=int(mode == "linear"), mode=border)
    return np.array(
        [[sample(plane, at) for plane in image] for image, at in zip(x, points, strict=True)]
    )


@pytest.mark.parametrize(
    ("axes", "mode", "padding", "align_corners"),
    [
        (2, "linear", "zeros", False),
        (2, "linear", "reflection", True),
        (3, "linear", "border", False),
        (1, "linear", "reflection", False),
        (2, "nearest", "zeros", True),
    ],
)
def test_grid_sample(device, axes, mode, padding, align_corners):
    x, grid = normal(1, 2, 3, *[4, 5, 6][:axes]), normal(2, 2, *[3] * axes, axes)
    options = {"mode": mode, "padding": padding, "align_corners": align_corners}
    check(
        functools.partial(fu.grid_sample, **options),
        functools.partial(sampled_by_scipy, **options),
        x,
        grid,
    )


def test_cubic_grid_sample(device):
    def reference(x, grid):
        across, down = (
            keys_cubic(abs(((grid[0, :, [axis]].T + 1) * n - 1) / 2 - np.arange(n)), -0.75)
            for axis, n in enumerate(x.shape[:1:-1])
        )
        return np.einsum("pi,cij,pj->cp", down, x[0], across)[None]

    check(
        functools.partial(fu.grid_sample, mode="cubic"),
        reference,
        normal(3, 1, 2, 4, 5),
        normal(4, 1, 7, 2),
    )


@pytest.mark.parametrize("kind", ["avg", "max"])
def test_adaptive_pooling(device, kind):
    def reference(x):
        rows = [slice(i * 7 // 3, -(-(i + 1) * 7 // 3)) for i in range(3)]
        reduce = np.mean if kind == "avg" else np.max
        return np.stack([reduce(x[:, r].reshape(2, -1, 2, 4), (1, 3)) for r in rows], 1)

    check(lambda x: getattr(fu, f"adaptive_{kind}_pool")(x, (3, 2)), reference, normal(5, 2, 7, 8))


def windows(x, window, stride, padding, padding_after, dilation=1, fill=0):
    axes = tuple(range(2, x.ndim))
    padded = np.pad(
        x, [(0, 0), (0, 0), *zip(padding, padding_after, strict=True)], constant_values=fill
    )
    view = sliding_window_view(padded, (np.array(window) - 1) * dilation + 1, axes)
    steps = [*stride, *[dilation] * len(axes)]
    return view[:, :, *(slice(None, None, step) for step in steps)]


def geometry(axes):
    every = {"stride": (2, 1, 2), "padding": (1, 0, 2), "padding_after": (0, 2, 1)}
    own = {name: sizes[:axes] for name, sizes in every.items()}
    return own, {name: sizes[0] if axes == 1 else sizes for name, sizes in own.items()}


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_convolutions_with_uneven_padding(device, axes):
    sizes, options = geometry(axes)

    def reference(x, weights):
        view = windows(x, weights.shape[2:], dilation=2, **sizes)
        taps = [1, *range(-axes, 0)]
        groups = zip(np.split(view, 2, 1), np.split(weights, 2), strict=True)
        return np.moveaxis(
            np.concatenate([np.tensordot(v, w, (taps, taps)) for v, w in groups], -1), -1, 1
        )

    function = functools.partial(getattr(fu, f"conv{axes}d"), dilation=2, groups=2, **options)
    check(
        function, reference, normal(6, 2, 4, *[7, 5, 6][:axes]), normal(7, 6, 2, *[3, 2, 2][:axes])
    )


@pytest.mark.parametrize("axes", [2, 3])
def test_transposed_convolutions_with_uneven_padding(device, axes):
    sizes, options = geometry(axes)

    def reference(x, weights):
        spaced = np.zeros((*x.shape[:2], *(np.array(x.shape[2:]) - 1) * sizes["stride"] + 1))
        spaced[:, :, *(slice(None, None, step) for step in sizes["stride"])] = x
        full = np.array(
            [
                [sum(map(signal.convolve, image, weights[:, o])) for o in range(3)]
                for image in spaced
            ]
        )
        ends = zip(sizes["padding"], sizes["padding_after"], strict=True)
        return full[:, :, *(slice(before, -after or None) for before, after in ends)]

    function = functools.partial(getattr(fu, f"conv_transpose{axes}d"), **options)
    check(
        function, reference, normal(8, 2, 2, *[3, 4, 3][:axes]), normal(9, 2, 3, *[3, 2, 2][:axes])
    )


@pytest.mark.parametrize(("axes", "kind"), [*itertools.product([1, 3], ["max", "avg"])])
def test_pooling_with_uneven_padding(device, axes, kind):
    sizes, options = geometry(axes)

    def reference(x):
        view = windows(x, [3] * axes, fill=np.nan, **sizes)
        return (np.nanmax if kind == "max" else np.nanmean)(view, tuple(range(-axes, 0)))

    pool = getattr(fu, f"{kind}_pool{axes}d")
    check(
        lambda x: pool(x, 3, count_include_pad=False, **options),
        reference,
        normal(10, 2, 2, *[7, 5, 6][:axes]),
    )
