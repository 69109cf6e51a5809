"""Factorisations that are large enough for cuSOLVER. Other devices leave them to the host."""

import numpy as np
import pytest
from checks import assert_close, inexact_dtypes, normal

import fusile as fu

SHAPES = [(2, 150, 130), (2, 130, 150)]


def adjoint(a):
    return a.mT.conj()


def assert_orthonormal(columns):
    gram = adjoint(columns) @ columns
    assert_close(gram, np.broadcast_to(np.eye(gram.shape[-1]), gram.shape))


def test_cuda_has_no_step_on_the_host(device):
    a = fu.asarray(normal(0, 130, 130))
    for factorise in fu.eigh, fu.eigvalsh, fu.svd, fu.svdvals, fu.qr:
        assert ("on the host" not in fu.explain(factorise(a))) == device.name.startswith("cuda")


def test_eigh_reads_the_lower_triangle(device):
    for dtype in inexact_dtypes("fD"):
        lower = np.tril(normal(1, 2, 130, 130, dtype=dtype), -1)
        a = lower + adjoint(lower) + np.diag(np.arange(130)).astype(dtype)
        given = fu.asarray(np.where(np.tri(130), a, np.nan))
        values, vectors = map(np.asarray, fu.eigh(given))
        assert_close(values, np.linalg.eigvalsh(a))
        assert_close(fu.eigvalsh(given), np.linalg.eigvalsh(a))
        assert_close(vectors * values[:, None] @ adjoint(vectors), a)
        assert_orthonormal(vectors)


@pytest.mark.parametrize("shape", SHAPES)
def test_svd(device, shape):
    for dtype, is_full in zip(inexact_dtypes("fFdD"), [True, False, False, True], strict=False):
        a = normal(2, *shape, dtype=dtype)
        a[1, :, :100] = 0
        u, s, vh = map(np.asarray, fu.svd(fu.asarray(a), full_matrices=is_full))
        assert [x.shape for x in (u, s, vh)] == [x.shape for x in np.linalg.svd(a, is_full)]
        assert_close(s, np.linalg.svdvals(a))
        assert_close(fu.svdvals(fu.asarray(a)), np.linalg.svdvals(a))
        assert_close(u[..., :130] * s[:, None] @ vh[:, :130], a, 2e-5)
        assert_orthonormal(u)
        assert_orthonormal(adjoint(vh))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_qr(device, shape, mode):
    for dtype in inexact_dtypes("fD"):
        a = normal(3, *shape, dtype=dtype)
        q, r = map(np.asarray, fu.qr(fu.asarray(a), mode=mode))
        assert_close(abs(r), abs(np.linalg.qr(a, mode).R), 1e-4)
        assert not np.tril(r, -1).any()
        assert_close(q @ r, a)
        assert_orthonormal(q)


@pytest.mark.parametrize("factorise", [fu.eigh, fu.svd, fu.qr])
def test_a_matrix_that_is_not_finite_gives_nan_and_spoils_no_other(device, factorise):
    replayed = fu.jit(factorise)
    for bad in range(4):
        a = normal(4, 4, 130, 130)
        a[bad, 100, 7] = np.inf if bad % 2 else np.nan
        for factor in map(np.asarray, replayed(fu.asarray(a))):
            assert np.isnan(factor[bad]).all()
            assert np.isfinite(np.delete(factor, bad, axis=0)).all()


def test_in_a_loop(device):
    """Each step of the QR algorithm keeps the eigenvalues."""
    root = normal(5, 130, 130)
    a = root @ root.T

    def step(state):
        count, matrix = state
        q, r = fu.qr(matrix)
        return count + 1, r @ q

    iterate = fu.jit(lambda x: fu.while_loop(lambda s: s[0] < 3, step, (fu.asarray(0), x))[1])
    for _ in range(4):
        found = np.asarray(iterate(fu.asarray(a)))
    assert_close(np.linalg.eigvalsh(found), np.linalg.eigvalsh(a))
    assert np.abs(found - a).max() > 1
