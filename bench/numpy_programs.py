"""Ten NumPy programs, as scientists write them. bench/numpy_speed.py runs them, also with Fusile.

Each function makes the inputs of a size, and returns them after the program.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any
Problem = tuple[Callable[..., Any], tuple[Array, ...]]


def heat(n: int) -> Problem:
    """A plate with a hot edge, by explicit steps."""

    def run(start: Array) -> Array:
        u = start.copy()
        for _ in range(20):
            u[1:-1, 1:-1] += 0.2 * (
                u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
            )
            u[0, :] = 100.0
            u[:, -1] = u[:, -2]
        return u

    return run, (np.random.default_rng(0).uniform(0, 20, (n, n)),)


def cavity(n: int) -> Problem:
    """Navier-Stokes in a box with a moving lid."""
    dx, dt, nu = 2 / (n - 1), 1e-6, 0.1

    def run(u: Array, v: Array, p: Array) -> tuple[Array, ...]:
        u, v, p = u.copy(), v.copy(), p.copy()
        b = np.zeros_like(p)
        for _ in range(3):
            un, vn = u.copy(), v.copy()
            ux = (un[1:-1, 2:] - un[1:-1, :-2]) / (2 * dx)
            uy = (un[2:, 1:-1] - un[:-2, 1:-1]) / (2 * dx)
            vx = (vn[1:-1, 2:] - vn[1:-1, :-2]) / (2 * dx)
            vy = (vn[2:, 1:-1] - vn[:-2, 1:-1]) / (2 * dx)
            b[1:-1, 1:-1] = (ux + vy) / dt - ux**2 - 2 * uy * vx - vy**2
            for _ in range(5):
                pn = p.copy()
                neighbours = pn[1:-1, 2:] + pn[1:-1, :-2] + pn[2:, 1:-1] + pn[:-2, 1:-1]
                p[1:-1, 1:-1] = (neighbours - dx**2 * b[1:-1, 1:-1]) / 4
                p[:, -1], p[0, :], p[:, 0], p[-1, :] = p[:, -2], p[1, :], p[:, 1], 0
            slopes = p[1:-1, 2:] - p[1:-1, :-2], p[2:, 1:-1] - p[:-2, 1:-1]
            for new, old, slope in zip((u, v), (un, vn), slopes, strict=True):
                centre = old[1:-1, 1:-1]
                new[1:-1, 1:-1] = centre + dt / dx * (
                    -un[1:-1, 1:-1] * (centre - old[1:-1, :-2])
                    - vn[1:-1, 1:-1] * (centre - old[:-2, 1:-1])
                    - slope / 2
                    + nu / dx * (old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1])
                    - nu / dx * 4 * centre
                )
                new[0, :] = new[:, 0] = new[:, -1] = 0
            u[-1, :], v[-1, :] = 1, 0
        return u, v, p

    y, x = np.mgrid[0 : 2 : n * 1j, 0 : 2 : n * 1j]
    return run, (np.sin(np.pi * x) * y, np.sin(np.pi * y) * x, np.cos(x + y))


def gravity(n: int) -> Problem:
    """N bodies, by leapfrog."""

    def acceleration(position: Array, mass: Array) -> Array:
        x, y, z = position[:, 0:1], position[:, 1:2], position[:, 2:3]
        dx, dy, dz = x.T - x, y.T - y, z.T - z
        inverse_cube = (dx**2 + dy**2 + dz**2 + 0.01) ** -1.5
        return np.hstack([(d * inverse_cube) @ mass for d in (dx, dy, dz)])

    def run(position: Array, velocity: Array, mass: Array) -> tuple[Array, ...]:
        position, velocity = position.copy(), velocity - np.mean(mass * velocity, 0) / mass.mean()
        energy = np.zeros(4)
        for step in range(4):
            velocity += 0.01 * acceleration(position, mass)
            position += 0.01 * velocity
            energy[step] = 0.5 * np.sum(mass * velocity**2)
        return position, energy

    rng = np.random.default_rng(1)
    return run, (rng.normal(size=(n, 3)), rng.normal(size=(n, 3)), np.full((n, 1), 20 / n))


def mandelbrot(n: int) -> Problem:
    def run(x: Array, y: Array) -> Array:
        c = x + 1j * y[:, None]
        z, count = np.zeros_like(c), np.zeros(c.shape, dtype=int)
        for step in range(20):
            alive = np.abs(z) < 2
            z[alive] = z[alive] ** 2 + c[alive]
            count[alive] = step
        return count

    return run, (np.linspace(-2.01, 0.63, n), np.linspace(-1.21, 1.23, n))


def clusters(n: int) -> Problem:
    """Lloyd's k-means."""

    def run(points: Array) -> tuple[Array, ...]:
        centres = points[:6].copy()
        for _ in range(4):
            distances = np.linalg.norm(points[:, np.newaxis] - centres, axis=2)
            labels = distances.argmin(axis=1)
            for k in range(6):
                centres[k] = points[labels == k].mean(axis=0)
        return centres, labels

    return run, (np.random.default_rng(2).normal(size=(n * n // 4, 3)),)


def curve_fit(n: int) -> Problem:
    """A damped wave through noisy samples, by Gauss-Newton, with outliers left out."""

    def run(t: Array, y: Array) -> tuple[Array, ...]:
        p = np.array([1.8, 0.35, 2.95])
        for _ in range(5):
            decay = np.exp(-p[1] * t)
            wave = decay * np.cos(p[2] * t)
            residual = y - p[0] * wave
            jacobian = np.column_stack(
                [wave, -p[0] * t * wave, -p[0] * t * decay * np.sin(p[2] * t)]
            )
            jacobian[np.abs(residual) > 3 * residual.std()] = 0
            normal = jacobian.T @ jacobian
            p += np.linalg.solve(normal, jacobian.T @ residual)
        return p, np.sqrt(np.diag(np.linalg.inv(normal)))

    t = np.linspace(0, 10, n * n // 2)
    noise = np.random.default_rng(3).standard_t(3, t.size)
    return run, (t, 2 * np.exp(-0.3 * t) * np.cos(3 * t) + 0.05 * noise)


def lattice_boltzmann(n: int) -> Problem:
    """Flow past a cylinder, on nine velocities."""
    cxs, cys = [0, 0, 1, 1, 1, 0, -1, -1, -1], [0, 1, 1, 0, -1, -1, -1, 0, 1]
    weights = [4 / 9, 1 / 9, 1 / 36, 1 / 9, 1 / 36, 1 / 9, 1 / 36, 1 / 9, 1 / 36]

    def run(start: Array, cylinder: Array) -> Array:
        f = start.copy()
        for _ in range(3):
            for i, (cx, cy) in enumerate(zip(cxs, cys, strict=True)):
                f[:, :, i] = np.roll(f[:, :, i], (cy, cx), axis=(0, 1))
            bounced = f[cylinder, :][:, [0, 5, 6, 7, 8, 1, 2, 3, 4]]
            rho = np.sum(f, 2)
            ux, uy = np.sum(f * cxs, 2) / rho, np.sum(f * cys, 2) / rho
            equilibrium = np.zeros(f.shape)
            for i, (cx, cy, w) in enumerate(zip(cxs, cys, weights, strict=True)):
                along = cx * ux + cy * uy
                equilibrium[:, :, i] = (
                    rho * w * (1 + 3 * along + 4.5 * along**2 - 1.5 * (ux**2 + uy**2))
                )
            f += (equilibrium - f) / 0.6
            f[cylinder, :] = bounced
        return f

    x, y = np.meshgrid(range(n // 2), range(n // 2))
    start = 1 + 0.01 * np.random.default_rng(4).standard_normal((*x.shape, 9))
    return run, (start, (x - n / 8) ** 2 + (y - n / 4) ** 2 < (n / 10) ** 2)


def wave_packet(n: int) -> Problem:
    """Schrödinger's equation with its nonlinear term, by split steps."""

    def run(psi: Array, potential: Array) -> tuple[Array, ...]:
        k = 2 * np.pi * np.fft.fftfreq(len(psi), d=20 / len(psi))
        kinetic = np.exp(-0.005j * np.add.outer(k**2, k**2))
        for _ in range(4):
            psi = psi * np.exp(-0.01j * (potential + np.abs(psi) ** 2))
            psi = np.fft.ifft2(kinetic * np.fft.fft2(psi))
        density = np.abs(psi) ** 2
        return density, np.trapezoid(density, dx=0.1, axis=0)

    x, y = np.meshgrid(*[np.linspace(-10, 10, n // 2)] * 2)
    return run, (np.exp(-((x + 2) ** 2) - y**2 + 3j * x), 0.5 * (x**2 + y**2))


def plasma(n: int) -> Problem:
    """Particles in cells, between reflecting walls."""
    cells = 64

    def run(x: Array, v: Array) -> tuple[Array, ...]:
        x, v = x.copy(), v.copy()
        for _ in range(5):
            cell = np.minimum(np.floor(x * cells).astype(int), cells - 1)
            share = x * cells - cell
            density = np.zeros(cells + 1)
            np.add.at(density, cell, 1 - share)
            np.add.at(density, cell + 1, share)
            field = np.cumsum(density / density.mean() - 1) / cells
            v += 0.05 * (field[cell] * (1 - share) + field[cell + 1] * share)
            x += 0.05 * v
            outside = (x < 0) | (x > 1)
            v[outside] *= -1
            x = np.clip(x, 0, 1)
        return density, np.histogram(v, bins=20, range=(-4, 4))[0]

    rng = np.random.default_rng(5)
    return run, (rng.random(n * n), rng.normal(size=n * n))


def anomalies(n: int) -> Problem:
    """The warming trend of monthly maps that have gaps."""

    def run(readings: Array, latitude: Array) -> tuple[Array, ...]:
        data = readings.copy()
        data[data < -900] = np.nan
        years = data.reshape(-1, 12, *data.shape[1:])
        anomaly = (years - np.nanmean(years, axis=0)).reshape(data.shape)
        anomaly[np.abs(anomaly) > 3 * np.nanstd(anomaly, axis=0)] = np.nan
        weights = np.cos(np.deg2rad(latitude))
        series = np.average(np.nanmean(anomaly, axis=2), axis=1, weights=weights)
        smooth = np.convolve(series, np.ones(12) / 12, mode="valid")
        return smooth, np.polyfit(np.arange(series.size) / 12, series, 1)

    rng, months = np.random.default_rng(6), np.arange(120)[:, None, None]
    readings = (
        10 * np.sin(months * np.pi / 6) + months / 99 + rng.normal(size=(120, n // 8, n // 4))
    )
    readings[rng.random(readings.shape) < 0.02] = -999
    return run, (readings, np.linspace(-80, 80, n // 8))


PROGRAMS = [
    heat, cavity, gravity, mandelbrot, clusters, curve_fit, lattice_boltzmann, wave_packet, plasma,
    anomalies,
]  # fmt: skip
