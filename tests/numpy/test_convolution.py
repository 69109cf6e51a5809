import numpy as np
import pytest
from remote import widen
from samples import normal, small_integers


def taps(window, output, stride, dilation):
    """For each place in the window, the slices of the padded input that it meets."""
    stride, dilation = (np.broadcast_to(x, len(window)) for x in (stride, dilation))
    for tap in np.ndindex(*window):
        yield (
            tap,
            tuple(
                slice(t * d, t * d + (n - 1) * s + 1, s)
                for t, n, s, d in zip(tap, output, stride, dilation, strict=True)
            ),
        )


def spans(window, dilation):
    return (np.array(window) - 1) * dilation + 1


def padded(x, before, after, value=0):
    widths = np.broadcast_to(
        np.transpose([before + 0 * np.array(after), after + 0 * np.array(before)]), (x.ndim - 2, 2)
    )
    return np.pad(x, [(0, 0), (0, 0), *widths], constant_values=value)


def convolve(x, w, stride=1, padding=0, dilation=1, groups=1):
    x, w = padded(widen(x), padding, padding), widen(w)
    output = (x.shape[2:] - spans(w.shape[2:], dilation)) // stride + 1
    x, w = x.reshape(len(x), groups, -1, *x.shape[2:]), w.reshape(groups, -1, *w.shape[1:])
    parts = (
        np.einsum("ngc...,goc->ngo...", x[..., *met], w[..., *tap])
        for tap, met in taps(w.shape[3:], output, stride, dilation)
    )
    return sum(parts).reshape(len(x), -1, *output)


def convolve_transposed(x, w, stride=1, padding=0, dilation=1, groups=1, output_padding=0):
    """Each input adds its filter to the result."""
    size = (np.array(x.shape[2:]) - 1) * stride + spans(w.shape[2:], dilation) + output_padding
    x, w = (
        widen(x).reshape(len(x), groups, -1, *x.shape[2:]),
        widen(w).reshape(groups, -1, *w.shape[1:]),
    )
    result = np.zeros((len(x), groups, w.shape[2], *size), x.dtype)
    for tap, met in taps(w.shape[3:], x.shape[3:], stride, dilation):
        result[..., *met] += np.einsum("ngc...,gco->ngo...", x, w[..., *tap])
    kept = (slice(p, n - p) for n, p in zip(size, np.broadcast_to(padding, len(size)), strict=True))
    return result.reshape(len(x), -1, *size)[..., *kept]


CONVOLUTIONS = [
    ((2, 3, 9, 11), (5, 3, 3, 3), {"padding": 1}),
    ((1, 4, 8, 20), (6, 4, 3, 2), {}),
    ((2, 2, 9, 37), (7, 2, 3, 3), {"stride": 2, "padding": 1}),
    (
        (1, 6, 7, 8),
        (8, 3, 2, 3),
        {"stride": (1, 5), "padding": (3, 2), "dilation": (2, 1), "groups": 2},
    ),
    ((2, 4, 6, 6), (8, 1, 3, 3), {"groups": 4, "padding": 1, "stride": 2}),
    ((3, 6, 5, 7), (10, 6, 1, 1), {}),
    ((1, 40, 4, 4), (9, 40, 3, 3), {"padding": 1}),
    ((3, 2, 30), (4, 2, 5), {"dilation": 2, "padding": 4}),
]


@pytest.mark.parametrize("vendor_libraries", [True, False])
def test_convolutions_and_their_transposes(fu, rng, vendor_libraries):
    fu.set_options(vendor_libraries=vendor_libraries)
    large = [((3, 64, 30, 30), (140, 64, 3, 3), {"padding": 1})] * (not fu.is_interpreted)
    for shape, filters, options in CONVOLUTIONS + large:
        x, w = small_integers(rng, shape, np.float32), small_integers(rng, filters, np.float32)
        axes = len(shape) - 2
        y = convolve(x, w, **options)
        fu.expect_close(fu.call(f"conv{axes}d", x, w, **options), y, np.float32, label=shape)
        y = small_integers(rng, y.shape, np.float32)
        options = options | {"output_padding": int(options.get("stride") == 2)}
        fu.expect_close(
            fu.call(f"conv_transpose{axes}d", y, w, **options),
            convolve_transposed(y, w, **options),
            np.float32,
            label=shape,
        )


def test_other_dtypes_with_channels_last(fu, rng):
    for dtype in fu.dtypes("hedF"):
        x, w = normal(rng, (2, 3, 6, 7), dtype), normal(rng, (4, 3, 2, 2), dtype)
        fu.expect_close(
            fu.conv2d(np.moveaxis(x, 1, -1), w, channels="last"),
            np.moveaxis(convolve(x, w), 1, -1),
            dtype,
        )
    fu.expect(
        fu.conv1d(np.zeros((0, 2, 5), "f"), np.ones((3, 2, 2), "f")), np.zeros((0, 3, 4), "f")
    )
    fu.expect(
        fu.conv1d(np.zeros((1, 0, 5), "f"), np.ones((3, 0, 2), "f")), np.zeros((1, 3, 4), "f")
    )


def pooled_windows(x, window, beyond, stride=None, padding=0, dilation=1, ceil_mode=False):
    """A first axis over each window's elements. Past the padding they are NaN."""
    window = np.broadcast_to(window, x.ndim - 2)
    stride = window if stride is None else np.array(stride)
    size = np.array(x.shape[2:])
    output = (
        size + 2 * np.array(padding) - spans(window, dilation) + ceil_mode * (stride - 1)
    ) // stride + 1
    output -= ceil_mode * ((output - 1) * stride >= size + padding)
    x = padded(padded(x.astype(float), padding, padding, beyond), 0, stride, np.nan)
    return np.array([x[..., *met] for _, met in taps(window, output, stride, dilation)])


POOLS = [
    ((2, 3, 8, 9), 2, {}),
    ((1, 2, 9, 8), (3, 2), {"stride": 2, "padding": 1, "ceil_mode": True}),
    ((2, 2, 21), 3, {"stride": 2, "padding": 1, "dilation": 2}),
]


@pytest.mark.parametrize(("shape", "window", "options"), POOLS, ids=str)
def test_pooling(fu, rng, shape, window, options):
    x = small_integers(rng, shape, np.int16, -99, 20)
    axes = len(shape) - 2
    fu.expect(
        fu.call(f"max_pool{axes}d", x, window, **options),
        np.nanmax(pooled_windows(x, window, np.nan, **options), 0),
        x.dtype,
    )
    for counts_padding, beyond in (True, 0), (False, np.nan):
        average = fu.call(
            f"avg_pool{axes}d", x, window, **options, count_include_pad=counts_padding
        )
        fu.expect_close(
            average, np.nanmean(pooled_windows(x, window, beyond, **options), 0), np.float32
        )


def test_pooling_with_channels_last_keeps_nan(fu):
    x = np.float32([[[1, np.nan], [2, 0], [-3, 5], [-4, 6]]])
    fu.expect(fu.max_pool1d(x, 2, channels="last"), np.float32([[[2, np.nan], [-3, 6]]]))
