"""Peers that have code of their own for a program, on the CPU: Halide, OpenCV and a plain loop.

Each takes the program's name and its inputs as NumPy arrays, and returns the call to time.
"""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from .program import Array
from .science import BINOMIAL_TAPS

Call = Callable[[], Array]


def harris_pipeline(hl: Any, image: Any) -> Any:
    x, y = hl.Var(), hl.Var()

    def stage(value: Any) -> Any:
        function = hl.Func()
        function[x, y] = value
        return function

    def down(f: Any, middle: int) -> Any:
        return stage(f[x, y] + middle * f[x, y + 1] + f[x, y + 2])

    def across(f: Any, middle: int) -> Any:
        return stage(f[x, y] + middle * f[x + 1, y] + f[x + 2, y])

    def box(value: Any) -> Any:
        return down(across(stage(value), 1), 1)[x, y]

    gx = down(stage(image[x + 2, y] - image[x, y]), 2)[x, y]
    gy = across(stage(image[x, y + 2] - image[x, y]), 2)[x, y]
    gxx, gyy, gxy = box(gx * gx), box(gy * gy), box(gx * gy)
    return stage(gxx * gyy - gxy * gxy - hl.f32(0.04) * (gxx + gyy) * (gxx + gyy))


def unsharp_pipeline(hl: Any, rows: Any) -> Any:
    """A row is one axis with its channels interleaved, so that Halide can fill its vectors."""
    x, y = hl.Var(), hl.Var()
    wide, vertical, smooth, sharp = (hl.Func() for _ in range(4))
    taps, reach = list(enumerate(map(hl.f32, BINOMIAL_TAPS))), len(BINOMIAL_TAPS) // 2
    wide[x, y] = hl.f32(rows[x, y])
    vertical[x, y] = sum(tap * wide[x, y + place] for place, tap in taps)
    smooth[x, y] = sum(tap * vertical[x + 3 * place, y] for place, tap in taps)
    sharp[x, y] = hl.u8(hl.clamp(2 * wide[x + 3 * reach, y + reach] - smooth[x, y], 0, 255))
    return sharp


@cache
def load_autoscheduler(name: str) -> None:
    import halide as hl

    hl.load_plugin(str(next(Path(hl.install_dir()).rglob(f"libautoschedule_{name.lower()}.so"))))


def halide(autoscheduler: str, program: str, image: Array) -> Call:
    import halide as hl

    define, margin = {"harris": (harris_pipeline, 4), "unsharp": (unsharp_pipeline, 8)}[program]
    result = np.empty_like(image[margin:, margin:])
    given, output = (hl.Buffer(x.reshape(len(x), -1)) for x in (image, result))
    source = hl.ImageParam(given.type(), 2)
    source.set(given)
    function = define(hl, source)
    source.set_estimates([(0, given.width()), (0, given.height())])
    function.set_estimates([(0, output.width()), (0, output.height())])

    load_autoscheduler(autoscheduler)
    pipeline, target = hl.Pipeline(function), hl.get_host_target()
    parameters = hl.AutoschedulerParams(
        autoscheduler, {"parallelism": str(len(os.sched_getaffinity(0)))}
    )
    pipeline.apply_autoscheduler(target, parameters)
    compiled = pipeline.compile_to_callable([source], target)

    def call() -> Array:
        compiled(given, output)
        return result

    return call


def opencv(program: str, image: Array, *others: Array) -> Call:
    import cv2

    calls: dict[str, Callable[..., Array]] = {
        "filter_5x5": lambda taps: cv2.filter2D(image, -1, taps, borderType=cv2.BORDER_CONSTANT),
        "colour_matrix": partial(cv2.transform, image),
        "median_3x3": partial(cv2.medianBlur, image, 3),
    }
    return partial(calls[program], *others)


def plain_loop(program: str, image: Array) -> Call:
    with tempfile.TemporaryDirectory(prefix="fusile-bench-") as folder:
        source, library = Path(__file__).with_name("plain_loop.c"), f"{folder}/plain_loop.so"
        flags = ["-O3", "-march=native", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        function = ctypes.CDLL(library)[program]
    result = np.empty_like(image)

    def call() -> Array:
        function(image.ctypes, result.ctypes, *map(ctypes.c_long, image.shape))
        return result

    return call


SPECIALISTS: dict[str, Callable[..., Call]] = {
    "halide_adams": partial(halide, "Adams2019"),
    "halide_mullapudi": partial(halide, "Mullapudi2016"),
    "opencv": opencv,
    "plain_loop": plain_loop,
}
