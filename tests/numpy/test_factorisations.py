import numpy as np
import pytest
from remote import part_of, widen
from test_fft import signal


def test_values_on_every_device(fu, rng):
    a = signal(rng, (2, 5, 5), "f")
    fu.expect_close(fu.svdvals(fu.negative(a)), np.linalg.svdvals(widen(a)), "f")
    fu.expect_close(fu.negative(fu.eigvalsh(a)), -np.linalg.eigvalsh(widen(a)), "f")
    for order in range(6):
        part = a[:, :order, :order]
        fu.expect_close(fu.det(part), np.linalg.det(widen(part)), "f")


def test_small_determinants_do_not_cancel(fu, rng):
    for order in 2, 3:
        near_ones = (1000.1 + 0.1 * np.eye(order)).astype("f")
        wanted = np.linalg.det(widen(near_ones))
        fu.expect_close(fu.det(near_ones), wanted, "f", 1 if fu.is_ieee else 100)
        whole = rng.integers(-3, 4, (200, order, order)).astype("f")
        wanted = np.linalg.det(widen(whole)).round()
        fu.expect(fu.det(whole), wanted, "f", 0 if fu.is_ieee else 1e-6)
        for scale in 1e12, 1e-12:
            a = signal(rng, (5, order, order), "F") * np.float32(scale)
            fu.expect_close(fu.det(a), np.linalg.det(widen(a)), "F")


@pytest.mark.parametrize("dtype", "fdFD")
@pytest.mark.parametrize("shape", [(2, 5, 3), (3, 4), (4, 4), (0, 3), (2, 0), (0, 2, 2)], ids=str)
def test_factors_are_lapacks(cpu, rng, shape, dtype):
    a = signal(rng, shape, dtype)
    calls = [("qr", {"mode": "reduced"}), ("qr", {"mode": "complete"})]
    calls += [("svd", {"full_matrices": False})]
    calls += [("eigh", {}), ("slogdet", {})] if shape[-1] == shape[-2] else []
    for name, options in calls:
        found = cpu.call(name, a, **options)
        for factor, expected in zip(found, getattr(np.linalg, name)(a, **options), strict=True):
            # Two builds of LAPACK may choose other signs.
            cpu.expect_close(cpu.abs(factor), abs(expected), part_of(a.dtype), 10, name)
    # Any orthonormal basis completes the full factors.
    u, s, vh = map(cpu.download, cpu.svd(a, full_matrices=True))
    known_u, known_s, known_vh = np.linalg.svd(a)
    cpu.expect_close(cpu.abs(s), known_s, part_of(a.dtype), 10)
    for found, known in (u, known_u), (vh.mT, known_vh.mT):
        assert found.shape == known.shape
        first = ..., slice(s.shape[-1])
        cpu.expect_close(cpu.abs(found[first]), abs(known[first]), part_of(a.dtype), 10)
        identity = np.broadcast_to(np.eye(found.shape[-1]), found.shape)
        cpu.expect_close(cpu.matmul(found.mT.conj(), found), identity, dtype, 10)
    q, r = cpu.qr(a)
    u, s, vh = cpu.svd(a, full_matrices=False)
    cpu.expect_close(cpu.matmul(q, r), a, dtype)
    cpu.expect_close(cpu.matmul(cpu.multiply(u, cpu.expand_dims(s, -2)), vh), a, dtype)
    cpu.expect_close(cpu.pinv(a), np.linalg.pinv(widen(a)), dtype, 10)


def test_eigenvectors_are_mapped_to_their_multiples(cpu, rng):
    a = signal(rng, (3, 4, 4), "d")
    values, vectors = map(cpu.download, cpu.eig(a))
    np.testing.assert_allclose(a @ vectors, vectors * values[:, None], atol=1e-13)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1)
    cpu.expect_close(cpu.prod(cpu.eigvals(a), -1), np.linalg.det(a), "D")


def test_singular_and_spoilt_matrices(cpu):
    a = np.stack([np.ones((4, 4)), np.diag([1, -2, 3, 4.0]), np.full((4, 4), np.nan)])
    cpu.expect(cpu.det(a), [0, -24, np.nan])
    sign, size = cpu.slogdet(a)
    cpu.expect(sign, [0, -1, np.nan])
    cpu.expect_close(size, [-np.inf, np.log(24), np.nan], "d")
    cpu.expect_close(cpu.svdvals(a), [[4, 0, 0, 0], [4, 3, 2, 1], [np.nan] * 4], "d")
    cpu.expect(cpu.matrix_rank(a[:2]), [1, 4])
    cpu.expect(cpu.matrix_rank(a[:2], rtol=0.6), [1, 2])


def test_norms_powers_and_cross_products(cpu, rng):
    a = signal(rng, (2, 3, 3), "d")
    for order in "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf:
        expected = np.linalg.matrix_norm(a, ord=order, keepdims=True)
        cpu.expect_close(cpu.matrix_norm(a, ord=order, keepdims=True), expected, "d")
    for power in -3, 0, 1, 6:
        cpu.expect_close(cpu.matrix_power(a, power), np.linalg.matrix_power(a, power), "d", 1000)
    cpu.expect_close(cpu.cross(a, a[0], -2), np.linalg.cross(a, a[0], axis=-2), "d")
