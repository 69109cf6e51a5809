"""Interleaved channels, 8-bit pixels and sorts of short rows, at sizes that are vectorised."""

import numpy as np
import pytest

import fusile as fu

WEIGHTS = np.array([1, 2, 3], np.uint8)
MATRIX = np.array([[0.5, 1, 0.25], [-1, 2, 0], [0.125, 0.25, 0.5]], np.float32)


def mixed(xp, x):
    sums = xp.astype(x, xp.float32) @ xp.asarray(MATRIX, device=x.device).T
    return xp.astype(xp.clip(sums, 0, 255), x.dtype)


PIXEL_PROGRAMS = {
    "grey": lambda xp, x: x[..., 0] + 2 * x[..., 1] - x[..., 2],
    "one_channel": lambda xp, x: x[..., 2] + 1,
    "brightest": lambda xp, x: xp.max(x, axis=-1),
    "swapped": lambda xp, x: x[..., ::-1] + 1,
    "mirrored": lambda xp, x: x[:, ::-1] + 1,
    "weighted": lambda xp, x: x * xp.astype(xp.asarray(WEIGHTS, device=x.device), x.dtype),
    "stacked": lambda xp, x: xp.stack([x[..., 1], x[..., 0] + x[..., 2]], axis=-1),
    "planar": lambda xp, x: xp.permute_dims(x, (2, 0, 1)) + 1,
    "packed": lambda xp, x: xp.permute_dims(xp.reshape(x, (3, *x.shape[:2])), (1, 2, 0)) + 1,
    "halved": lambda xp, x: x[:-1:2, :-1:2] + x[1::2, 1::2],
    "doubled": lambda xp, x: xp.repeat(x[..., 0], 2, axis=1) + 1,
    "bright": lambda xp, x: x[..., ::-1] > 100,
    "mixed": mixed,
}


@pytest.fixture(params=["cpu", "check:cpu", "check:cuda"])
def device(request):
    return request.param


def on_host(x):
    return np.asarray(x.to_device("cpu"))


@pytest.mark.parametrize("name", PIXEL_PROGRAMS)
def test_pixel_programs_agree_with_numpy(name, device):
    program = PIXEL_PROGRAMS[name]
    cases = [((64, 96, 3), np.uint8), ((131, 211, 3), np.uint8), ((67, 90, 3), np.float32)]
    for shape, dtype in cases if device == "cpu" else cases[:1]:
        image = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
        result = program(fu, fu.asarray(image, device=device))
        np.testing.assert_array_equal(on_host(result), program(np, image))


def test_a_swap_of_channels_accesses_whole_vectors():
    image = np.zeros((64, 96, 3), np.uint8)
    on_cpu = fu.explain(fu.asarray(image)[..., ::-1] + 1, source=True)
    assert on_cpu.count("load i8") == 1  # the number
    assert "store i8" not in on_cpu
    on_gpu = fu.explain(fu.asarray(image, device="check:cuda")[..., ::-1] + 1)
    assert "vectorise(parallel, 8)" in on_gpu


@pytest.mark.parametrize(("side", "axis"), [(3, 0), (3, -1), (5, -1)])
def test_a_median_filter_is_one_kernel(side, axis):
    def median(xp, image):
        height, width = image.shape
        padded = xp.pad(image, side // 2, mode="edge")
        window = [padded[y : y + height, x : x + width] for y, x in np.ndindex(side, side)]
        return xp.moveaxis(xp.sort(xp.stack(window, axis=axis), axis=axis), axis, -1)[
            ..., side * side // 2
        ]

    image = np.random.default_rng(0).integers(0, 256, (45, 203), np.uint8)
    filtered = fu.jit(lambda x: median(fu, x))
    assert "kernel 1 of 1:" in fu.explain(filtered, fu.asarray(image))
    np.testing.assert_array_equal(on_host(filtered(fu.asarray(image))), median(np, image))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
def test_casts_to_narrow_integers_saturate(dtype):
    x = np.array([np.nan, np.inf, -np.inf, -0.9, 1e9, -1e9, 127.9, -128.9, 255.5, 32767.5, 65535.9])
    bounds = np.iinfo(dtype)
    expected = np.clip(np.nan_to_num(x), bounds.min, bounds.max).astype(dtype)
    for wide in ("float32", "float64"):
        result = fu.astype(fu.asarray(x.astype(wide)), getattr(fu, dtype))
        np.testing.assert_array_equal(on_host(result), expected)


@pytest.mark.parametrize(
    ("length", "dtype"),
    [(2, "float32"), (5, "float16"), (9, "float32"), (7, "int64"), (3, "bool"), (12, "uint8")],
)
def test_short_rows_sort_stably(length, dtype):
    random = np.random.default_rng(length)
    x = random.integers(-3, 4, (2100, length)).astype(dtype)
    if x.dtype.kind == "f":
        x[::3] = random.choice([0.0, -0.0, np.nan, -np.nan, 1, -np.inf], x[::3].shape)
    for descending in (False, True):
        keys = -x.astype(np.float64) if descending else x
        order = np.argsort(keys, axis=-1, stable=True)
        result = fu.sort(fu.asarray(x), descending=descending)
        expected = np.take_along_axis(x, order, -1)
        np.testing.assert_array_equal(on_host(result), expected)
        np.testing.assert_array_equal(np.signbit(on_host(result)), np.signbit(expected))
    np.testing.assert_array_equal(on_host(fu.argsort(fu.asarray(x), descending=True)), order)
