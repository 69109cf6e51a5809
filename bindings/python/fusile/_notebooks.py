"""How arrays, reports and profiles show in a notebook, which asks for `_repr_html_`."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

from . import _core
from ._core import Array, KernelTotal, Profile, call
from ._creation import asarray
from ._exchange import copy_to_numpy

_EDGE = 5  # so many rows and columns are shown at each end of a long axis
_GAP = "…"


class Text(str):
    """Lines that a prompt or a notebook shows as they are, with no quotes and escapes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def _table(caption: str, head: Iterable[object], rows: Iterable[Sequence[object]]) -> str:
    """The first cell of each row is its heading."""

    def cells(tag: str, items: Iterable[object]) -> str:
        return "".join(f"<{tag}>{html.escape(str(x))}</{tag}>" for x in items)

    body = "".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>" for row in rows)
    return (
        f'<table><caption style="white-space: nowrap">{html.escape(caption)}</caption>'
        f"<thead><tr>{cells('th', head)}</tr></thead><tbody>{body}</tbody></table>"
    )


def _shown(extent: int) -> list[int]:
    return [*range(extent)] if extent <= 4 * _EDGE else [*range(_EDGE), *range(extent)[-_EDGE:]]


def _with_gap(items: Iterable[Any], extent: int, gap: object) -> list[Any]:
    shown = list(items)
    return shown if len(shown) == extent else [*shown[:_EDGE], gap, *shown[_EDGE:]]


def _array_html(x: Array) -> str | None:
    """A table of a vector or a matrix, of which only the corners leave the device.

    For other arrays, None has the notebook show their text.
    """
    if _core.is_traced(x) or x.ndim not in (1, 2) or x.size == 0:
        return None
    height, width = (1, *x.shape)[-2:]
    rows, columns = _shown(height), _shown(width)
    corners = call("reshape", x, (height, width))
    for axis, places in enumerate([rows, columns]):
        corners = call("take", corners, asarray(places, device=x.device), axis)
    lines = [
        [row if x.ndim == 2 else "", *_with_gap(values, width, _GAP)]
        for row, values in zip(rows, copy_to_numpy(corners), strict=True)
    ]
    head = ["", *_with_gap(columns, width, _GAP)]
    caption = f"{x.dtype}, shape {x.shape}, on {x.device}"
    return _table(caption, head, _with_gap(lines, height, [_GAP] * len(head)))


def _profile_html(profile: Profile) -> str | None:
    seconds = sum(launch.seconds for launch in profile.launches)
    if seconds == 0:
        return None

    def row(total: KernelTotal) -> list[object]:
        kernel = total.first
        rate = total.launches / total.seconds if total.seconds else 0
        return [
            kernel.name,
            f"{total.seconds * 1e6:.1f}",
            f"{total.seconds / seconds:.1%}",
            total.launches,
            f"{kernel.bytes * rate / 1e9:.1f}",
            f"{kernel.bytes * rate / profile.peak_bandwidth[kernel.device]:.0%}",
            f"{kernel.flops * rate / 1e9:.1f}" if kernel.flops else "",
            kernel.line,
            kernel.shapes,
        ]

    devices = " and ".join(profile.peak_bandwidth)
    head = ["kernel", "µs", "share", "calls", "GB/s", "of peak", "GFLOP/s", "line", "shapes"]
    return _table(f"{seconds * 1e6:.1f} µs on {devices}", head, map(row, profile.totals()))


def install() -> None:
    Array._repr_html_ = _array_html  # type: ignore[attr-defined]
    Profile._repr_html_ = _profile_html  # type: ignore[attr-defined]
