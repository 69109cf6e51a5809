"""Simulations, image pipelines, signals, solvers and statistics, in float32."""

import itertools
import math
from functools import partial

import torch

from .libraries import Library
from .program import LIBRARIES, Array, Draw, program

AND_HALIDE = (*LIBRARIES, "halide_adams", "halide_mullapudi")
BINOMIAL_TAPS = [math.comb(8, place) / 2**8 for place in range(9)]
State = tuple[Array, ...]


def large_grid(draw: Draw) -> list[torch.Tensor]:
    side = draw.size(gpu=8192, cpu=2048)
    return [draw.uniform(side, side)]


def sum_of_neighbours(padded: Array) -> Array:
    above, below = padded[:-2, 1:-1], padded[2:, 1:-1]
    left, right = padded[1:-1, :-2], padded[1:-1, 2:]
    return above + below + left + right


def diffuse(lib: Library, temperature: Array, steps: int) -> Array:
    def step(now: Array) -> Array:
        return now + 0.2 * (sum_of_neighbours(lib.pad(now, 1)) - 4 * now)

    return lib.repeat(steps, step, temperature)


@program(large_grid, has_loop=True)
def heat_large(lib: Library, temperature: Array) -> Array:
    return diffuse(lib, temperature, 32)


@program(lambda draw: [draw.uniform(256, 256)], has_loop=True)
def heat_small(lib: Library, temperature: Array) -> Array:
    return diffuse(lib, temperature, 1000)


def lattice(draw: Draw) -> list[torch.Tensor]:
    side = draw.size(gpu=4096, cpu=1024)
    return [0.5 + draw.uniform(9, side, side)]


@program(lattice)
def lattice_boltzmann(lib: Library, populations: Array) -> Array:
    """One step of D2Q9: the BGK collision, and then periodic streaming."""
    planes = {
        (dx, dy): populations[number]
        for number, (dx, dy) in enumerate(itertools.product((-1, 0, 1), repeat=2))
    }
    density = lib.xp.sum(populations, axis=0)
    ux = sum(dx * plane for (dx, _), plane in planes.items() if dx != 0) / density
    uy = sum(dy * plane for (_, dy), plane in planes.items() if dy != 0) / density

    def collided(dx: int, dy: int) -> Array:
        weight = (4 / 9, 1 / 9, 1 / 36)[dx * dx + dy * dy]
        drift = 3 * (dx * ux + dy * uy)
        series = 1 + drift + 0.5 * drift * drift - 1.5 * (ux * ux + uy * uy)
        return planes[dx, dy] + 1.2 * (weight * density * series - planes[dx, dy])

    return lib.xp.stack([lib.roll(collided(*velocity), velocity) for velocity in planes])


def sources(draw: Draw) -> list[torch.Tensor]:
    side = draw.size(gpu=512, cpu=256)
    return [draw.normal(side, side)]


@program(sources, has_loop=True)
def conjugate_gradient(lib: Library, source: Array) -> Array:
    """Solves a screened Poisson equation, until the squared residual is 1e-4."""

    def dot(a: Array, b: Array) -> Array:
        return lib.xp.sum(a * b)

    def improve(state: State) -> State:
        solution, residual, direction, error = state
        applied = 4.01 * direction - sum_of_neighbours(lib.pad(direction, 1))
        length = error / dot(direction, applied)
        residual = residual - length * applied
        next_error = dot(residual, residual)
        next_direction = residual + next_error / error * direction
        return solution + length * direction, residual, next_direction, next_error

    start = source * 0, source, source, dot(source, source)
    return lib.while_loop(lambda state: state[-1] > 1e-4, improve, start)[0]


@program(large_grid, peers=AND_HALIDE)
def harris(lib: Library, image: Array) -> Array:
    """The corner response, from Sobel gradients summed over 3 x 3 pixels."""

    def down(x: Array, middle: int) -> Array:
        return x[:-2] + middle * x[1:-1] + x[2:]

    def across(x: Array, middle: int) -> Array:
        return x[:, :-2] + middle * x[:, 1:-1] + x[:, 2:]

    def box(x: Array) -> Array:
        return down(across(x, 1), 1)

    gx = down(image[:, 2:] - image[:, :-2], 2)
    gy = across(image[2:] - image[:-2], 2)
    gxx, gyy, gxy = box(gx * gx), box(gy * gy), box(gx * gy)
    return gxx * gyy - gxy * gxy - 0.04 * (gxx + gyy) ** 2


def photograph(draw: Draw) -> list[torch.Tensor]:
    return [draw.pixels(draw.size(gpu=4320, cpu=1080), draw.size(gpu=7680, cpu=1920), 3)]


@program(photograph, peers=AND_HALIDE)
def unsharp(lib: Library, photo: Array) -> Array:
    reach = len(BINOMIAL_TAPS) // 2
    height, width = (extent - 2 * reach for extent in photo.shape[:2])
    wide = lib.float32(photo)
    vertical: Array = sum(tap * wide[y : y + height] for y, tap in enumerate(BINOMIAL_TAPS))
    smooth = sum(tap * vertical[:, x : x + width] for x, tap in enumerate(BINOMIAL_TAPS))
    sharp = 2 * wide[reach:-reach, reach:-reach] - smooth
    return lib.astype(lib.xp.clip(sharp, 0, 255), photo.dtype)


@program(lambda draw: [draw.normal(draw.size(gpu=32768, cpu=1024), 1024)])
def spectrogram(lib: Library, frames: Array) -> Array:
    return lib.xp.log(lib.xp.abs(lib.xp.fft.rfft(frames)) + 1)


def image_and_response(draw: Draw) -> list[torch.Tensor]:
    side = draw.size(gpu=4096, cpu=1024)
    return [draw.normal(side, side), draw.uniform(side, side // 2 + 1)]


@program(image_and_response)
def fft_filter(lib: Library, image: Array, response: Array) -> Array:
    fft = lib.xp.fft
    return fft.irfftn(fft.rfftn(image) * response)


def positive_definite(draw: Draw, order: int, *batch: int) -> torch.Tensor:
    root = draw.normal(*batch, order, order)
    return torch.eye(order, device=draw.device) + root @ root.mT / order


def small_systems(draw: Draw) -> list[torch.Tensor]:
    count = draw.size(gpu=65536, cpu=4096)
    return [positive_definite(draw, 12, count), draw.normal(count, 12, 6)]


def large_system(draw: Draw) -> list[torch.Tensor]:
    order = draw.size(gpu=1024, cpu=512)
    return [positive_definite(draw, order), draw.normal(order, 4)]


@program(large_system, name="solve_large")
@program(small_systems, name="solve_small")
def solve(lib: Library, matrix: Array, right_sides: Array) -> Array:
    return lib.solve(matrix, right_sides)


@program(lambda draw: large_system(draw)[:1])
def cholesky_large(lib: Library, matrix: Array) -> Array:
    return lib.cholesky(matrix)


@program(lambda draw: [draw.uniform(6, draw.size(gpu=2**20, cpu=2**14)), draw.normal(6, 3, 4, 4)])
def kinematics(lib: Library, angles: Array, links: Array) -> Array:
    """Where the hand of each six-jointed arm is. A joint is affine in its cosine and sine."""

    def joint(number: int) -> Array:
        cosine, sine = (f(angles[number])[:, None, None] for f in (lib.xp.cos, lib.xp.sin))
        return links[number, 0] + cosine * links[number, 1] + sine * links[number, 2]

    pose = joint(0)
    for number in range(1, links.shape[0]):
        pose = pose @ joint(number)
    return pose[:, :3, 3]


@program(lambda draw: [draw.normal(2000, draw.size(gpu=4096, cpu=8))], has_loop=True)
def iir_filter(lib: Library, signals: Array) -> Array:
    """The energy of each channel after a biquad, in transposed direct form II."""

    def step(state: State, sample: Array) -> State:
        first_delay, second_delay, energy = state
        output = 0.1 * sample + first_delay
        first_delay = 0.3 * sample + 0.6 * output + second_delay
        return first_delay, 0.1 * sample - 0.2 * output, energy + output * output

    silence = signals[0] * 0
    return lib.fold(step, (silence, silence, silence), signals)[-1]


def market(draw: Draw) -> list[torch.Tensor]:
    paths = draw.size(gpu=2**20, cpu=2**15)
    return [1 + draw.uniform(paths), draw.normal(252, paths)]


@program(market, has_loop=True)
def asian_option(lib: Library, prices: Array, shocks: Array) -> Array:
    def step(state: State, shock: Array) -> State:
        last, total = state
        today = last * lib.xp.exp(1e-4 + 0.0126 * shock)
        return today, total + today

    _, totals = lib.fold(step, (prices, prices * 0), shocks)
    return lib.xp.mean(lib.relu(totals / shocks.shape[0] - 1.5))


def sequences(draw: Draw) -> list[torch.Tensor]:
    width = 128
    weights = draw.normal(width, width) / math.sqrt(width)
    return [draw.normal(64, width), weights, draw.normal(1000, 64, width)]


@program(sequences, has_loop=True)
def recurrence(lib: Library, hidden: Array, weights: Array, drives: Array) -> Array:
    return lib.fold(lambda last, drive: lib.xp.tanh(0.5 * last @ weights + drive), hidden, drives)


def vectors(draw: Draw) -> list[torch.Tensor]:
    counts = draw.size(gpu=4096, cpu=256), draw.size(gpu=131072, cpu=32768)
    return [draw.normal(count, 64) for count in counts]


@program(vectors)
def nearest_neighbours(lib: Library, probes: Array, stored: Array) -> Array:
    closeness = 2 * probes @ stored.T - lib.xp.sum(stored * stored, axis=1)
    return lib.largest(closeness, 10)


@program(lambda draw: [draw.uniform(draw.size(gpu=2**26, cpu=2**22)), 0 * draw.uniform(256)])
def histogram(lib: Library, samples: Array, counts: Array) -> Array:
    bins = lib.astype(samples * 255, lib.xp.int32)
    return lib.index_add(counts, bins, lib.xp.ones_like(samples))


def sparse_matrix(draw: Draw) -> list[torch.Tensor]:
    """In coordinate form, sorted by row, and then a vector."""
    order = draw.size(gpu=2**21, cpu=2**17)
    coordinates = partial(draw.below, order, 16 * order)
    return [draw.normal(16 * order), coordinates().sort().values, coordinates(), draw.normal(order)]


@program(sparse_matrix)
def sparse_product(lib: Library, entries: Array, rows: Array, columns: Array, x: Array) -> Array:
    return lib.index_add(lib.xp.zeros_like(x), rows, entries * x[columns])


@program(lambda draw: [draw.normal(draw.size(gpu=16384, cpu=1024), 2048)])
def sort_rows(lib: Library, rows: Array) -> Array:
    return lib.sort(rows)
