#!/usr/bin/env python3
"""Finds the shape of a given area that has the least drag in a slow, periodic flow.

The flow is Stokes's, with the body as a region that damps it. Each step solves for the stream
function by conjugate gradients, and differentiates the drag through that solve.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import fusile as fu

HEIGHT, WIDTH = 64, 128
RADIUS = 10  # of the circle that has the body's area
DAMPING = 3
HARMONICS = 3


def body(shape: fu.Array) -> fu.Array:
    """1 inside and 0 outside. `shape` has the even harmonics of the logarithm of the radius."""

    def outline(angles: fu.Array) -> fu.Array:
        orders = 2 * fu.arange(1, HARMONICS + 1)
        return fu.exp(fu.sum(shape * fu.cos(angles[..., None] * orders), axis=-1))

    y, x = (fu.arange(HEIGHT) - (HEIGHT - 1) / 2)[:, None], fu.arange(WIDTH) - (WIDTH - 1) / 2
    scale = RADIUS / fu.sqrt(fu.mean(outline(fu.linspace(0, fu.pi, 64, endpoint=False)) ** 2))
    return fu.sigmoid(3 * (scale * outline(fu.atan2(y, x)) - fu.hypot(y, x)))


def forward(field: fu.Array, axis: int) -> fu.Array:
    return fu.roll(field, -1, axis=axis) - field


def backward(field: fu.Array, axis: int) -> fu.Array:
    return field - fu.roll(field, 1, axis=axis)


def laplacian(field: fu.Array, weights: fu.Array | float = 1) -> fu.Array:
    return backward(weights * forward(field, 0), 0) + backward(weights * forward(field, 1), 1)


def stream_function(damping: fu.Array) -> fu.Array:
    """What the body adds to that of a uniform flow from left to right."""
    waves = fu.fft.fftfreq(HEIGHT)[:, None], fu.fft.rfftfreq(WIDTH)
    squares = 4 * (fu.sin(fu.pi * waves[0]) ** 2 + fu.sin(fu.pi * waves[1]) ** 2)
    # Without the body, a Fourier transform would solve it.
    response = fu.where(squares > 0, 1 / (squares * (squares + 0.01)), 0)
    return fu.sparse.cg(
        lambda psi: laplacian(laplacian(psi)) - laplacian(psi, damping),
        backward(damping, 0),
        preconditioner=lambda r: fu.fft.irfftn(fu.fft.rfftn(r) * response),
        rtol=1e-4,
    ).x


def drag(shape: fu.Array) -> fu.Array:
    damping = DAMPING * body(shape)
    return fu.sum(damping * (1 + forward(stream_function(damping), 0)))


@fu.jit
def improve(shape: fu.Array) -> tuple[fu.Array, fu.Array]:
    force, slope = fu.value_and_grad(drag)(shape)
    return shape - 0.15 * slope / force / fu.arange(1, HARMONICS + 1), force


def picture(shape: fu.Array) -> fu.Array:
    """Streamlines around the body, enlarged."""
    psi = stream_function(DAMPING * body(shape)) + fu.arange(HEIGHT)[:, None] - HEIGHT / 2
    psi, inside = fu.resize(fu.stack([psi, body(shape)]), (4 * HEIGHT, 4 * WIDTH), mode="cubic")
    lines = fu.cos(psi * fu.pi / 3) ** 40
    return fu.astype(255 * (1 - fu.maximum(0.6 * lines, inside)), fu.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a picture of the flow before and after")
    parser.add_argument("--steps", type=int, default=30)
    arguments = parser.parse_args()
    circle = shape = fu.zeros(HARMONICS)
    for step in range(arguments.steps):
        shape, force = improve(shape)
        print(f"step {step}: drag {float(force):.2f}")
    Image.fromarray(np.asarray(fu.concat([picture(circle), picture(shape)]))).save(arguments.output)


if __name__ == "__main__":
    main()
