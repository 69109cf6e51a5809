#!/usr/bin/env python3
"""Straightens a lens's distortion, shrinks a photograph, stretches its levels and sharpens it."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import fusile as fu


def undistorted(image: fu.Array, barrel: float) -> fu.Array:
    height, width, _ = image.shape
    x, y = fu.meshgrid(fu.linspace(-1, 1, width), fu.linspace(-1, 1, height))
    squared_radius = ((x * width) ** 2 + (y * height) ** 2) / (width**2 + height**2)
    grid = fu.stack([x, y], axis=-1) * (1 - barrel * squared_radius)[..., None]
    return fu.grid_sample(image[None], grid[None], align_corners=True, channels="last")[0]


def levelled(image: fu.Array) -> fu.Array:
    brightness = image @ fu.asarray([0.299, 0.587, 0.114])
    dark, light = fu.quantile(brightness, fu.asarray([0.01, 0.99]))
    return (image - dark) * (255 / fu.maximum(light - dark, 1))


def sharpened(image: fu.Array, amount: float) -> fu.Array:
    padded = fu.pad(image, ((1, 1), (1, 1), (0, 0)), mode="edge")
    rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    blurred = (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16
    return image + amount * (image - blurred)


@fu.jit
def develop(pixels: fu.Array, barrel: float, sharpness: float) -> fu.Array:
    half = [max(side // 2, 1) for side in pixels.shape[:2]]
    image = undistorted(pixels, barrel)
    image = fu.resize(image, half, mode="cubic", antialias=True, channels="last")
    return fu.astype(fu.round(sharpened(levelled(image), sharpness)), fu.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--barrel", type=float, default=0.05, help="the distortion in the corners")
    parser.add_argument("--sharpness", type=float, default=0.6)
    arguments = parser.parse_args()
    with Image.open(arguments.photograph) as file:
        pixels = fu.asarray(np.array(ImageOps.exif_transpose(file).convert("RGB")))
    result = develop(pixels, arguments.barrel, arguments.sharpness)
    Image.fromarray(np.asarray(result)).save(arguments.output)


if __name__ == "__main__":
    main()
