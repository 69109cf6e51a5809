"""Small programs that a compiler can easily make many times too slow, each beside a yardstick."""

import torch

from .libraries import Library
from .program import Array, Draw, program
from .science import sum_of_neighbours

FRAME = 1080, 1920


def table(draw: Draw) -> list[torch.Tensor]:
    return [draw.normal(12000, 32)]


@program(table, peers=["jax"])
def row_by_row(lib: Library, rows: Array) -> Array:
    """A step must cost the two rows that it touches, and not the whole state."""

    def step(state: Array, row: Array) -> tuple[Array, None]:
        return lib.set_at(state, row, 0.5 * state[row - 1] + state[row]), None

    return lib.scan(step, 1 * rows, lib.xp.arange(1, rows.shape[0]))[0]


@program(table, peers=["jax"])
def indexed_grad(lib: Library, rows: Array) -> Array:
    def loss(xs: Array) -> Array:
        places = lib.xp.arange(xs.shape[0])
        return lib.xp.sum(lib.fold(lambda y, i: 0.5 * y + xs[i] ** 2, 0 * xs[0], places))

    return lib.grad(loss)(rows)


def matrix_and_vectors(draw: Draw) -> list[torch.Tensor]:
    return [draw.normal(4000, 4000), draw.normal(4000), draw.normal(4000)]


@program(matrix_and_vectors, peers=["jax", "two_calls"])
def both_sides(lib: Library, matrix: Array, right: Array, left: Array) -> tuple[Array, Array]:
    return matrix @ right, left @ matrix


def int8_layers(draw: Draw) -> list[torch.Tensor]:
    return [*(draw.pixels(1536, 576).view(torch.int8) for _ in range(2)), draw.normal(576)]


@program(int8_layers, peers=["jax", "two_calls"])
def int8_pair(lib: Library, gate: Array, up: Array, x: Array) -> tuple[Array, Array]:
    return lib.float32(gate) @ x, lib.float32(up) @ x


@program(lambda draw: [draw.normal(*FRAME)], peers=["jax", "plain_loop"])
def edge_stencil(lib: Library, image: Array) -> Array:
    return sum_of_neighbours(lib.xp.pad(image, 1, mode="edge")) - 4 * image


@program(lambda draw: [draw.normal(*FRAME)], peers=["jax", "forward_pass"])
def edge_stencil_grad(lib: Library, cotangent: Array) -> Array:
    return lib.grad(lambda x: lib.xp.sum(edge_stencil(lib, x) * cotangent))(0 * cotangent)


@program(lambda draw: [draw.uniform(*FRAME), draw.normal(5, 5)], peers=["opencv"])
def filter_5x5(lib: Library, image: Array, taps: Array) -> Array:
    return lib.conv2d(image[None, None], taps[None, None])[0, 0]


@program(lambda draw: [draw.pixels(*FRAME, 3), 0.7 * draw.uniform(3, 3)], peers=["opencv"])
def colour_matrix(lib: Library, photo: Array, matrix: Array) -> Array:
    mixed = lib.xp.round(lib.float32(photo) @ matrix.T)
    return lib.astype(lib.xp.clip(mixed, 0, 255), photo.dtype)


@program(lambda draw: [draw.pixels(*FRAME)], peers=["opencv"])
def median_3x3(lib: Library, image: Array) -> Array:
    (height, width), padded = image.shape, lib.xp.pad(image, 1, mode="edge")
    window = [padded[y : y + height, x : x + width] for y in range(3) for x in range(3)]
    return lib.sort(lib.xp.stack(window, axis=-1))[..., 4]


@program(lambda draw: [draw.uniform(draw.size(gpu=24, cpu=2), 1000, 1496)], peers=["jax"])
def laplacian_pyramid(lib: Library, frames: Array) -> tuple[Array, ...]:
    xp, taps = lib.xp, list(enumerate([1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16]))

    def blurred(x: Array) -> Array:
        (_, height, width), p = x.shape, xp.pad(x, ((0, 0), (2, 2), (2, 2)), mode="reflect")
        rows: Array = sum(tap * p[:, i : i + height] for i, tap in taps)
        return sum(tap * rows[:, :, i : i + width] for i, tap in taps)

    levels = []
    for _ in range(3):
        coarse = blurred(frames)[:, ::2, ::2]
        levels.append(frames - blurred(xp.repeat(xp.repeat(coarse, 2, axis=1), 2, axis=2)))
        frames = coarse
    return *levels, frames


def particles(draw: Draw) -> list[torch.Tensor]:
    count = draw.size(gpu=20_000_003, cpu=1_000_003)
    return [draw.uniform(count, 2), draw.uniform(count)]


@program(particles, peers=["jax"])
def cloud_in_cell(lib: Library, positions: Array, masses: Array) -> Array:
    """Each particle shares its mass among four points of a periodic mesh."""
    xp, side = lib.xp, 300
    scaled = positions * side
    cell, inside = lib.astype(xp.floor(scaled), xp.int32), scaled - xp.floor(scaled)
    mesh = xp.zeros(side * side)
    for dy in 0, 1:
        for dx in 0, 1:
            share = xp.abs(1 - dy - inside[:, 0]) * xp.abs(1 - dx - inside[:, 1])
            points = (cell[:, 0] + dy) % side * side + (cell[:, 1] + dx) % side
            mesh = lib.index_add(mesh, points, masses * share)
    return mesh.reshape((side, side))


def character(draw: Draw) -> list[torch.Tensor]:
    count = draw.size(gpu=3_000_017, cpu=100_003)
    influences = [draw.below(67, count, 4), draw.uniform(count, 4)]
    return [draw.normal(count, 3), *influences, draw.normal(67, 3, 4)]


@program(character, peers=["jax"])
def skinning(lib: Library, vertices: Array, bones: Array, shares: Array, poses: Array) -> Array:
    """Each vertex moves by a blend of four bones' affine maps."""
    blended = lib.xp.einsum("vb,vbij->vij", shares, poses[bones])
    return lib.xp.einsum("vij,vj->vi", blended[:, :, :3], vertices) + blended[:, :, 3]
