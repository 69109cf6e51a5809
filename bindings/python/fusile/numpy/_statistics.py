"""Averages, quantiles, correlations and histograms."""

import math
from collections.abc import Sequence
from typing import Any

import numpy

import fusile as fu

from .._core import Array, call
from ._array import (
    ArrayLike,
    Axes,
    DTypeLike,
    Out,
    array_on,
    arrays,
    asarray,
    cast,
    indices_beside,
    inexact,
    into,
    is_number,
    is_traced,
    on_host,
    promoted,
    refuse,
    size_of,
)
from ._creation import linspace, ones_like, zeros
from ._reductions import amax, amin, mean
from ._selection import Selection
from ._shapes import atleast_2d, ravel, result_type
from ._ufunc import axes_of
from ._ufuncs import multiply

__all__ = [
    "average", "bincount", "corrcoef", "cov", "digitize", "histogram", "histogram2d",
    "histogram_bin_edges", "histogramdd", "median", "percentile", "quantile",
]  # fmt: skip

_INTERPOLATING, _CHOOSING = ("linear", "midpoint"), ("lower", "higher", "nearest")


def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    if weights is None and not returned:
        return mean(a, axis, keepdims=keepdims)
    x, w = promoted(*arrays(a, ones_like(a) if weights is None else weights))
    x, w, axes = inexact(x), inexact(w), axes_of(x, axis)
    if w.shape != x.shape:
        if axis is None or w.shape != tuple(x.shape[each] for each in axes):
            raise ValueError("Shape of weights must be consistent with shape of a along the axis.")
        w = fu.moveaxis(w.reshape(w.shape + (1,) * (x.ndim - w.ndim)), tuple(range(w.ndim)), axes)
    total = fu.sum(fu.broadcast_to(w, x.shape), axes, keepdims=keepdims)
    result = fu.sum(x * w, axes, keepdims=keepdims) / total
    return (result, total) if returned else result


def median(
    a: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    x = inexact(a)
    return into(out, (fu.median if x.size else fu.mean)(x, axis, keepdims=keepdims))


def check_levels(q: ArrayLike, x: Array, method: str, weights: None) -> Array:
    if method not in _INTERPOLATING + _CHOOSING or weights is not None:
        refuse("quantiles with weights" if weights is not None else f"the method '{method}'")
    levels = array_on(q, x.device)
    if not is_traced(levels) and not all(0 <= each <= 1 for each in numpy.ravel(on_host(q))):
        raise ValueError("Quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    return levels


def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: None = None,
) -> Any:
    x = asarray(a)
    levels = check_levels(q, x, method, weights)
    dtype = x.dtype
    if method in _INTERPOLATING:
        dtype = result_type(inexact(x), q if is_number(q) else levels)
    given = float(q) if type(q) in (int, float) else asarray(levels, float)
    wide = cast(x, dtype) if x.dtype.kind == "f" else asarray(x, float)
    return into(
        out, cast(call("quantile", wide, given, axis, method=method, keepdims=keepdims), dtype)
    )


def as_fraction(percent: ArrayLike) -> Any:
    """What is on the host stays there."""
    return percent / 100 if is_number(percent) else numpy.true_divide(percent, 100)


def percentile(a: ArrayLike, q: ArrayLike, *arguments: Any, **options: Any) -> Any:
    return quantile(a, as_fraction(q), *arguments, **options)


def cov(
    m: ArrayLike,
    y: ArrayLike = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike = None,
    aweights: ArrayLike = None,
    *,
    dtype: DTypeLike = None,
) -> Array:
    given = arrays(m) if y is None else arrays(m, y)
    if any(x.ndim > 2 for x in given):
        raise ValueError("cov: an array has more than 2 dimensions")
    dtype = result_type(*given, numpy.float64) if dtype is None else dtype
    rows = fu.concat([atleast_2d(asarray(x if rowvar else x.T, dtype)) for x in given])
    ddof = int(not bias) if ddof is None else ddof
    counts, importance = (
        asarray(1 if each is None else each, rows.real.dtype, device=rows.device)
        for each in (fweights, aweights)
    )
    weights = fu.broadcast_to(counts * importance, rows.shape[1:])
    total = fu.sum(weights)
    centred = rows - fu.sum(rows * weights, 1, keepdims=True) / total
    freedom = fu.maximum(total - ddof * fu.sum(weights * importance) / total, 0)
    return fu.squeeze(centred @ (centred * weights).conj().T / freedom)


def corrcoef(
    x: ArrayLike, y: ArrayLike = None, rowvar: bool = True, *, dtype: DTypeLike = None
) -> Array:
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    deviations = fu.sqrt(fu.diagonal(c).real)
    c = c / deviations[:, None] / deviations
    if c.dtype.kind == "c":
        return fu.complex(fu.clip(c.real, -1, 1), fu.clip(c.imag, -1, 1))
    return fu.clip(c, -1, 1)


def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> Array:
    """Under a transform, `minlength` is the length, and a greater element is an error."""
    given = asarray(x)
    bins = indices_beside(given, given)
    w = None if weights is None else asarray(weights, float, device=bins.device)
    if not is_traced(bins):
        return fu.bincount(bins, w, size_of(minlength))
    if minlength == 0:
        raise ValueError("bincount: traced values cannot decide the length; give it as minlength")
    totals = zeros(minlength, int if w is None else float, device=bins.device)
    return fu.scatter_add(totals, fu.where(bins < 0, minlength, bins), 1 if w is None else w)


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    values, edges = promoted(*arrays(x, bins))
    side: Any = "left" if right else "right"
    if edges.size == 0:
        return zeros(values.shape, int, device=values.device)
    descends = edges[0] > edges[-1]
    edges = fu.where(descends, edges[::-1], edges)
    if not is_traced(edges) and fu.any(edges[1:] < edges[:-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    places = fu.searchsorted(edges, values, side=side)
    return fu.where(descends, edges.size - places, places)


def histogram_bin_edges(
    a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike = None
) -> Array:
    """An estimator, such as "auto", reads the values and is NumPy's."""
    x = inexact(a)
    if isinstance(bins, str):
        return asarray(numpy.histogram_bin_edges(on_host(a), bins, on_host(range)), device=x.device)
    if numpy.ndim(bins) > 0:
        edges = asarray(bins, device=x.device, copy=True)
        if edges.ndim != 1 or (not is_traced(edges) and fu.any(edges[1:] < edges[:-1])):
            raise ValueError("`bins` must be 1d and increase monotonically, when an array")
        return edges
    if size_of(bins) < 1:
        raise ValueError("`bins` must be positive, when an integer")
    ends = range if range is not None else (fu.min(x), fu.max(x)) if x.size else (0, 1)
    low, high = promoted(*ends, 1.0, device=x.device)[:2]
    if not is_traced(high - low) and not 0 <= float(high - low) < math.inf:
        raise ValueError(f"the range of [{low}, {high}] is not finite, or does not ascend")
    margin = cast(low == high, low.dtype) / 2
    return asarray(linspace(low - margin, high + margin, size_of(bins) + 1, dtype=x.dtype))


def _bins_of(x: Array, edges: Array, *, are_even: bool) -> tuple[Array, Array]:
    """The bin of each element, and whether it has one. The last bin has its right edge."""
    x, edges = promoted(x, edges)
    last, is_inside = edges.size - 2, (x >= edges[0]) & (x <= edges[-1])
    if not are_even:
        return fu.clip(fu.searchsorted(edges, x, side="right") - 1, 0, last), is_inside
    guess = fu.clip(asarray((x - edges[0]) / (edges[-1] - edges[0]) * (last + 1), int), 0, last)
    # Rounding may put an element that is next to an edge on its wrong side.
    is_below = x < fu.take(edges, guess, mode="clamp")
    is_above = x >= fu.take(edges, guess + 1, mode="clamp")
    return fu.clip(guess - is_below + is_above, 0, last), is_inside


def _histogram(
    columns: Sequence[Array], bins: Any, ranges: Any, weights: ArrayLike
) -> tuple[Array, list[Array]]:
    all_edges, place = list[Array](), asarray(0, device=columns[0].device)
    is_inside = place == 0
    for x, own_bins, own_range in zip(columns, bins, ranges, strict=True):
        edges = histogram_bin_edges(x, own_bins, own_range)
        found, has_bin = _bins_of(x, edges, are_even=numpy.ndim(own_bins) == 0)
        place, is_inside = place * (edges.size - 1) + found, has_bin & is_inside
        all_edges.append(edges)
    shares = ravel(array_on(1 if weights is None else weights, place.device))
    extents = [edges.size - 1 for edges in all_edges]
    totals = zeros(math.prod(extents), shares.dtype, device=place.device)
    totals = fu.scatter_add(totals, place, fu.where(is_inside, shares, False), mode="clamp")
    return totals.reshape(extents), all_edges


def _density(counts: Array, all_edges: list[Array]) -> Array:
    density = counts / fu.sum(counts)
    for axis, edges in enumerate(all_edges):
        density = density / asarray(fu.diff(edges), float).reshape(
            -1, *[1] * (counts.ndim - axis - 1)
        )
    return density


def histogram(
    a: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Array, Array]:
    if isinstance(a, Selection):
        range = (amin(a), amax(a)) if range is None else range
        shares = Selection(ones_like(a.values, int), a.mask)
        a, weights = a.values, multiply(shares, 1 if weights is None else weights).or_else(0)
    counts, edges = _histogram([ravel(a)], [bins], [range], weights)
    return _density(counts, edges) if density else counts, edges[0]


def histogramdd(
    sample: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Array, list[Array]]:
    is_table = getattr(sample, "ndim", None) == 2
    columns = fu.unstack(asarray(sample).T if is_table else atleast_2d(sample))
    each = bins if numpy.iterable(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    counts, edges = _histogram(columns, each, ranges, weights)
    return _density(counts, edges) if density else asarray(counts, float), edges


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Array, Array, Array]:
    each = bins if numpy.iterable(bins) and len([*bins]) == 2 else [bins, bins]
    counts, edges = histogramdd([x, y], each, range, density, weights)
    return counts, edges[0], edges[1]
