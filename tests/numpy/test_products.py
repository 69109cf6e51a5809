from pathlib import Path

import numpy as np
import pytest
from conftest import start_driver
from remote import COMPLEXES, DTYPES, FLOATS, widen
from samples import normal, small_integers


def product(a, b):
    return np.matmul(widen(a), widen(b)).astype(a.dtype)


@pytest.fixture(params=["library", "own"])
def either_way(fu, request):
    """With the vendor's library where the device has one, and with Fusile's own kernels."""
    fu.set_options(vendor_libraries=request.param == "library")


def test_matmul_takes_every_dtype(fu, rng, either_way):
    for dtype in fu.dtypes(DTYPES):
        a, b = small_integers(rng, (19, 21), dtype), small_integers(rng, (21, 18), dtype)
        if dtype == np.bool_:
            a &= rng.random(a.shape) < 0.2
        fu.expect(fu.matmul(a, b), product(a, b))


def test_matmul_at_the_edges_of_tiles(fu, rng, either_way):
    sizes = [(9, 5, 3), (17, 18, 17), (64, 32, 64), (65, 17, 70), (3, 300, 50)]
    for rows, depth, columns in sizes + [(1500, 130, 1600), (600, 700, 33)] * (
        not fu.is_interpreted
    ):
        a, b = small_integers(rng, (rows, depth), "f"), small_integers(rng, (depth, columns), "f")
        fu.expect(fu.matmul(a, b), a @ b)


def test_deep_products_have_the_error_of_a_pairwise_sum(fu, rng):
    fu.set_options(vendor_libraries=False)
    # The interpreter, and the drivers that imitate a GPU, are too slow for the last.
    depths = [4100] if fu.is_interpreted else [4100, 40_003]
    for depth in depths + [2**20] * (fu.device.startswith(("cpu", "cuda"))):
        a, b = rng.random((17, depth), np.float32), rng.random((depth, 18), np.float32)
        a[0], b[:, 0] = 0.7, 1  # equal terms round the same way each time
        found = fu.matmul(a, b)
        errors = abs(fu.download(found) / (widen(a) @ widen(b)) - 1)
        assert errors[0, 0] < 1e-5 and errors[1:].max() < 1e-6, depth


def test_deep_products_lose_no_block(fu, rng):
    fu.set_options(vendor_libraries=False)
    for dtype in fu.dtypes("e" if fu.is_interpreted else "ieFd"):
        a, b = (small_integers(rng, shape, dtype, -1, 2) for shape in [(17, 4609), (4609, 17)])
        fu.expect(fu.matmul(a, b), product(a, b))


def test_matmul_reads_through_views(fu, rng, either_way):
    x = small_integers(rng, (3, 20, 24), np.float32)
    transposed = fu.matrix_transpose(x)
    fu.expect(fu.matmul(x, transposed), x @ x.mT)
    fu.expect(fu.matmul(transposed, x), x.mT @ x)
    fu.expect(
        fu.matmul(fu.narrow(transposed, 2, 3, 17), fu.narrow(transposed, 1, 1, 17)),
        x.mT[..., 3:20] @ x.mT[:, 1:18],
    )
    fu.expect(fu.matmul(fu.flip(x, -1), fu.flip(transposed, 0)), x[..., ::-1] @ x.mT[::-1])
    fu.expect(fu.matmul(x[0], transposed), x[0] @ x.mT)


SHAPES = [
    ((7,), (7,)),
    ((4, 7), (7,)),
    ((7,), (3, 7, 20)),
    ((2, 3, 10, 7), (7, 12)),
    ((2, 1, 10, 7), (3, 7, 12)),
    ((3, 0), (0, 2)),
    ((0, 4), (4, 2)),
    ((0, 2, 2), (1, 2, 2)),
    ((70_000, 2, 2), (70_000, 2, 2)),
]


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="it needs AVX2")
def test_openblas_even_if_it_does_not_know_the_processor(pytestconfig, environment, rng):
    """There Fusile leaves it out, so it is told which kernels to use."""
    core = "SkylakeX" if "avx512vl" in Path("/proc/cpuinfo").read_text() else "Haswell"
    with start_driver(pytestconfig, environment | {"OPENBLAS_CORETYPE": core}, "cpu") as cpu:
        square = np.ones((20, 20))
        assert cpu.schedules([cpu.matmul(square, square)])[0].startswith("library call")
        test_matmul_takes_every_dtype(cpu, rng, None)
        test_matmul_at_the_edges_of_tiles(cpu, rng, None)
        test_matmul_reads_through_views(cpu, rng, None)
        cpu.settle()


def test_matmul_broadcasts(fu, rng):
    for shapes in SHAPES[: -1 if fu.is_interpreted else None]:
        a, b = (small_integers(rng, shape, np.float32) for shape in shapes)
        fu.expect(fu.matmul(a, b), a @ b, label=shapes)
    fu.expect(fu.matmul(np.int8([[100, 100]]), np.float16([[2], [1]])), np.float16([[300]]))


def test_products_keep_their_precision(fu, rng, either_way):
    """16-bit floats add up in float32, and float32 is not rounded to TF32."""
    ones = np.ones((17, 5000), np.float16)
    if not fu.is_interpreted:
        fu.expect(fu.matmul(ones, fu.transpose(ones)), np.full((17, 17), 5000, np.float16))
    a, b = normal(rng, (2, 40, 40), np.float32)
    fu.expect_close(fu.matmul(a, b), widen(a) @ b, np.float32)


def test_other_products(fu, rng):
    a, b = small_integers(rng, (3, 4, 5), np.complex64), small_integers(rng, (4, 5), np.complex64)
    fu.expect(fu.vecdot(a, b, -2), np.vecdot(a, b, axis=-2))
    a, b = a.real, b.real
    fu.expect(fu.outer(a[0, 0], b), np.outer(a[0, 0], b))
    fu.expect(fu.tensordot(a, b, 2), np.tensordot(a, b))
    fu.expect(fu.tensordot(b, b, 0), np.tensordot(b, b, 0))
    fu.expect(fu.tensordot(a, b, [-1], [1]), np.tensordot(a, b, ([-1], [1])))


EINSUMS = {
    "ij,jk->ik": [(10, 6), (6, 12)],
    "bhqd, bhkd -> bhqk": [(2, 3, 10, 6), (2, 3, 12, 6)],
    "ii": [(4, 4)],
    "iij->ji": [(3, 3, 2)],
    "ba": [(2, 3)],
    "...ij,...j": [(2, 1, 3, 4), (5, 4)],
    "i...->...": [(2, 3, 4)],
    "ij,ij->j": [(1, 3), (4, 3)],
    "i,j,->ij": [(2,), (3,), ()],
    "ab,bc,cd,d->a": [(3, 4), (4, 5), (5, 6), (6,)],
    "ij,kl->": [(2, 0), (3, 1)],
}


@pytest.mark.parametrize("subscripts", EINSUMS)
def test_einsum(fu, rng, subscripts):
    operands = [small_integers(rng, shape, np.float32) for shape in EINSUMS[subscripts]]
    fu.expect(fu.einsum(subscripts, operands), np.einsum(subscripts, *operands))


def with_awkward_pivots(rng, order, dtype):
    """Well conditioned, but only if rows are exchanged."""
    a = widen(normal(rng, (20, order, order), dtype)) / 4 + np.eye(order) * 3
    a = np.array([rng.permutation(matrix) for matrix in a])
    a[:, 0, 0] *= abs(a[:, 0, 0]) > 1.5
    return a.astype(dtype)


SYSTEMS = [
    (1, FLOATS[2]),
    (2, COMPLEXES[0]),
    (3, FLOATS[2]),
    (3, FLOATS[0]),
    (4, FLOATS[3]),
    (7, FLOATS[2]),
]


@pytest.mark.parametrize(("order", "dtype"), SYSTEMS, ids=str)
def test_small_linear_systems(fu, rng, order, dtype):
    for _ in fu.dtypes([dtype]):
        a, b = with_awkward_pivots(rng, order, dtype), normal(rng, order, dtype)
        fu.expect_close(fu.solve(a, b), np.linalg.solve(widen(a), widen(b)), dtype)
        fu.expect_close(fu.inv(a), np.linalg.inv(widen(a)), dtype)
        positive = (widen(a) @ widen(a).conj().mT).astype(dtype)
        upper = order == 2
        triangle = np.triu(positive) if upper else np.tril(positive)
        fu.expect_close(
            fu.cholesky(triangle, upper=upper),
            np.linalg.cholesky(widen(positive), upper=upper),
            dtype,
        )


def test_solve_broadcasts(fu, rng):
    a, b = with_awkward_pivots(rng, 2, np.float32), normal(rng, (3, 1, 2, 6), np.float32)
    fu.expect_close(fu.solve(a, b), np.linalg.solve(widen(a), b), np.float32)
    fu.expect(fu.inv(np.zeros((0, 3, 3), np.int8)), np.zeros((0, 3, 3), np.float32))
