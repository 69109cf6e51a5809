"""More stencils, images, loops, scatters and small matrices. No schedule was tuned on these.

One that leads to a change in the compiler moves to gaps.py, and a new one takes its place.
"""

from functools import partial

import torch

from .libraries import Library
from .program import Array, Draw
from .program import program as any_program

program = partial(any_program, peers=["jax"])
State = tuple[Array, ...]


def volume(draw: Draw) -> list[torch.Tensor]:
    side = draw.size(gpu=383, cpu=101)
    shape = side, side - 4, side + 2
    return [draw.normal(*shape), 0.05 + 0.2 * draw.uniform(*shape)]


@program(volume)
def wave_3d(lib: Library, pressure: Array, speed: Array) -> Array:
    """Leapfrog steps through a periodic medium."""

    def step(state: State) -> State:
        before, now = state
        around = sum(lib.xp.roll(now, shift, axis=axis) for axis in range(3) for shift in (-1, 1))
        return now, 2 * now - before + speed * (around - 6 * now)

    return lib.repeat(15, step, (pressure, pressure))[1]


def colony(draw: Draw) -> list[torch.Tensor]:
    side = draw.size(gpu=5001, cpu=1001)
    return [draw.below(2, side, side - 2, dtype=torch.uint8)]


@program(colony)
def game_of_life(lib: Library, cells: Array) -> Array:
    height, width = cells.shape

    def generation(alive: Array) -> Array:
        torus = lib.xp.pad(alive, 1, mode="wrap")
        block = sum(torus[y : y + height, x : x + width] for y in range(3) for x in range(3))
        return lib.astype((block == 3) | ((block == 4) & (alive == 1)), alive.dtype)

    return lib.repeat(50, generation, cells) == 1


def chemicals(draw: Draw) -> list[torch.Tensor]:
    side = draw.size(gpu=1500, cpu=500)
    return [
        (0.5 + 0.5 * draw.uniform(side, side)).double(),
        0.3 * draw.uniform(side, side).double(),
    ]


@program(chemicals)
def gray_scott(lib: Library, u: Array, v: Array) -> State:
    """Reaction and diffusion in float64, between walls that reflect."""

    def laplacian(field: Array) -> Array:
        p = lib.xp.pad(field, 1, mode="reflect")
        sides = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]
        corners = p[:-2, :-2] + p[:-2, 2:] + p[2:, :-2] + p[2:, 2:]
        return 0.2 * sides + 0.05 * corners - field

    def step(state: State) -> State:
        a, b = state
        reaction = a * b * b
        fed = a + laplacian(a) - reaction + 0.055 * (1 - a)
        return fed, b + 0.5 * laplacian(b) + reaction - 0.117 * b

    return tuple(lib.repeat(60, step, (u, v)))


def noisy_photo(draw: Draw) -> list[torch.Tensor]:
    shape = draw.size(gpu=3001, cpu=721), draw.size(gpu=4003, cpu=1283), 3
    return [draw.uniform(*shape), draw.uniform(*shape)]


@program(noisy_photo)
def denoising_grad(lib: Library, estimate: Array, noisy: Array) -> Array:
    """Of the total variation of a colour image, whose channels are last."""
    xp = lib.xp

    def energy(image: Array) -> Array:
        padded = xp.pad(image, ((0, 1), (0, 1), (0, 0)), mode="edge")
        dy, dx = padded[1:, :-1] - image, padded[:-1, 1:] - image
        variation = xp.sqrt(xp.sum(dx * dx + dy * dy, axis=-1) + 1e-3)
        return xp.sum(variation) + 4 * xp.sum((image - noisy) ** 2)

    return lib.grad(energy)(estimate)


@program(lambda draw: [draw.pixels(draw.size(gpu=4322, cpu=1082), draw.size(gpu=7678, cpu=1918))])
def demosaic(lib: Library, raw: Array) -> Array:
    """Bilinear, from an RGGB sensor to interleaved bytes, in integers."""
    xp, (height, width) = lib.xp, raw.shape
    p = xp.pad(lib.astype(raw, xp.int16), 1, mode="reflect")
    own, horizontal, vertical = (
        p[1:-1, 1:-1],
        p[1:-1, :-2] + p[1:-1, 2:],
        p[:-2, 1:-1] + p[2:, 1:-1],
    )
    diagonal = (p[:-2, :-2] + p[:-2, 2:] + p[2:, :-2] + p[2:, 2:]) >> 2
    red_row, red_column = xp.arange(height)[:, None] % 2 == 0, xp.arange(width) % 2 == 0

    def colour(row: Array, column: Array) -> Array:
        in_row = xp.where(column, own, horizontal >> 1)
        return xp.where(row, in_row, xp.where(column, vertical >> 1, diagonal))

    green = xp.where(red_row == red_column, (horizontal + vertical) >> 2, own)
    planes = [colour(red_row, red_column), green, colour(~red_row, ~red_column)]
    return lib.astype(xp.stack(planes, axis=-1), xp.uint8)


@program(lambda draw: [draw.normal(draw.size(gpu=300_000, cpu=5000), 3).double()])
def lorenz_ensemble(lib: Library, starts: Array) -> Array:
    """Classical Runge-Kutta steps, in float64."""
    dt = 0.005

    def velocity(point: Array) -> Array:
        x, y, z = point[:, 0], point[:, 1], point[:, 2]
        return lib.xp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], axis=1)

    def step(point: Array) -> Array:
        k1 = velocity(point)
        k2 = velocity(point + dt / 2 * k1)
        k3 = velocity(point + dt / 2 * k2)
        return point + dt / 6 * (k1 + 2 * k2 + 2 * k3 + velocity(point + dt * k3))

    return lib.repeat(200, step, starts)


def tracks(draw: Draw) -> list[torch.Tensor]:
    count, identity = draw.size(gpu=50_000, cpu=1000), torch.eye(5, device=draw.device)
    covariances = (1 + draw.uniform(count, 1, 1)) * identity
    motion = 0.9 * identity + 0.05 * draw.normal(5, 5)
    return [draw.normal(120, count), covariances, motion, draw.normal(5)]


@program(tracks)
def kalman_filter(
    lib: Library, readings: Array, first: Array, motion: Array, sensor: Array
) -> Array:
    """The means at every step, of many targets with five states and one reading."""
    xp = lib.xp

    def step(state: State, reading: Array) -> tuple[State, Array]:
        mean, covariance = state[0] @ motion.T, motion @ state[1] @ motion.T + 0.01 * xp.eye(5)
        shared = covariance @ sensor
        gain = shared / (shared @ sensor + 0.5)[:, None]
        mean = mean + gain * (reading - mean @ sensor)[:, None]
        return (mean, covariance - gain[:, :, None] * shared[:, None, :]), mean

    return lib.scan(step, (xp.zeros(first.shape[:2]), first), readings)[1]


def bands(draw: Draw) -> list[torch.Tensor]:
    shape = draw.size(gpu=30_011, cpu=1009), 700
    return [
        draw.uniform(*shape),
        3 + draw.uniform(*shape),
        draw.uniform(*shape),
        draw.normal(*shape),
    ]


@program(bands)
def tridiagonal(lib: Library, *rows: Array) -> Array:
    """Thomas's algorithm, along the last axis."""

    def eliminate(last: State, row: State) -> tuple[State, State]:
        lower, middle, upper, right = row
        pivot = middle - lower * last[0]
        reduced = upper / pivot, (right - lower * last[1]) / pivot
        return reduced, reduced

    def substitute(later: Array, row: State) -> State:
        unknown = row[1] - row[0] * later
        return unknown, unknown

    zeros = lib.xp.zeros(rows[0].shape[:1])
    _, triangle = lib.scan(eliminate, (zeros, zeros), tuple(x.T for x in rows))
    return lib.scan(substitute, zeros, triangle, reverse=True)[1].T


def returns(draw: Draw) -> list[torch.Tensor]:
    assets = draw.size(gpu=10_000, cpu=250)
    return [0.1 + 0.3 * draw.uniform(assets, 3), draw.normal(1500, assets)]


@program(returns)
def garch_grad(lib: Library, parameters: Array, history: Array) -> Array:
    """Of the likelihood of GARCH(1, 1), for each asset's three parameters."""

    def loss(p: Array) -> Array:
        def day(variance: Array, change: Array) -> State:
            misfit = lib.xp.log(variance) + change**2 / variance
            return p[:, 0] + p[:, 1] * change**2 + p[:, 2] * variance, misfit

        return lib.xp.sum(lib.scan(day, lib.xp.ones(p.shape[:1]), history)[1])

    return lib.grad(loss)(parameters)


def orbits(draw: Draw) -> list[torch.Tensor]:
    shape = draw.size(gpu=3001, cpu=301), 997
    return [6 * draw.uniform(*shape), 0.9 * draw.uniform(shape[0], 1)]


@program(orbits)
def kepler(lib: Library, mean_anomaly: Array, eccentricity: Array) -> Array:
    """Newton's method, until the worst residual is small."""
    xp = lib.xp

    def residual(anomaly: Array) -> Array:
        return anomaly - eccentricity * xp.sin(anomaly) - mean_anomaly

    return lib.while_loop(
        lambda anomaly: xp.max(xp.abs(residual(anomaly))) > 1e-5,
        lambda anomaly: anomaly - residual(anomaly) / (1 - eccentricity * xp.cos(anomaly)),
        xp.full_like(mean_anomaly, 3.14),
    )


def records(draw: Draw) -> list[torch.Tensor]:
    count = draw.size(gpu=4_000_037, cpu=300_007)
    return [draw.normal(count, 13), (37 * draw.uniform(count) ** 2).int()]


@program(records)
def group_variance(lib: Library, values: Array, groups: Array) -> Array:
    """Of 13 columns, in 37 groups of very different sizes."""
    xp, empty = lib.xp, lib.xp.zeros((37, values.shape[1]))
    counts = lib.index_add(xp.zeros(37), groups, xp.ones(groups.shape))[:, None]
    means = lib.index_add(empty, groups, values) / counts
    return lib.index_add(empty, groups, (values - means[groups]) ** 2) / counts


def network(draw: Draw) -> list[torch.Tensor]:
    nodes = draw.size(gpu=1_000_003, cpu=50_021)
    return [draw.normal(nodes, 3), draw.below(nodes, 7 * nodes, 2), draw.uniform(7 * nodes)]


@program(network)
def spring_forces(lib: Library, positions: Array, springs: Array, lengths: Array) -> Array:
    """As the gradient of the energy, which scatters to both ends of each spring."""

    def energy(x: Array) -> Array:
        spans = x[springs[:, 0]] - x[springs[:, 1]]
        return lib.xp.sum((lib.xp.sqrt(lib.xp.sum(spans**2, axis=1) + 1e-6) - lengths) ** 2)

    return -lib.grad(energy)(positions)


def surface(draw: Draw) -> list[torch.Tensor]:
    count = draw.size(gpu=2_000_003, cpu=70_001)
    first = draw.below(count, 2 * count, 1).sort(0).values
    return [draw.normal(count, 3), (first + draw.below(500, 2 * count, 3)) % count]


@program(surface)
def vertex_normals(lib: Library, vertices: Array, faces: Array) -> Array:
    """Each is the sum of its triangles' normals, weighted by area, and then made a unit."""
    xp, corners = lib.xp, vertices[faces]
    normals = xp.linalg.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    sums = xp.zeros_like(vertices)
    for corner in range(3):
        sums = lib.index_add(sums, faces[:, corner], normals)
    return sums * lib.rsqrt(xp.sum(sums**2, axis=1, keepdims=True) + 1e-3)


def tetrahedra(draw: Draw) -> list[torch.Tensor]:
    count = draw.size(gpu=2_000_003, cpu=60_013)
    return [draw.normal(count, 4, 3).double(), draw.normal(count, 3, 3).double()]


@program(tetrahedra)
def elastic_grad(lib: Library, corners: Array, inverse_rest: Array) -> Array:
    """Of the Saint Venant-Kirchhoff energy of each element, in float64."""
    xp = lib.xp

    def energy(x: Array) -> Array:
        deformation = (x[:, 1:] - x[:, :1]).mT @ inverse_rest
        strain = 0.5 * (deformation.mT @ deformation - xp.eye(3, dtype=x.dtype))
        return xp.sum(strain**2) + 0.7 * xp.sum(xp.einsum("eii->e", strain) ** 2)

    return lib.grad(energy)(corners)
