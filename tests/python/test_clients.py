"""Other libraries' own code, on Fusile's arrays."""

import einops.array_api as einops
import numpy as np
import pytest
import scipy.special
import scipy.stats
import sklearn
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

import fusile as fu

DATA = np.random.default_rng(1).normal(size=(40, 6)) * np.arange(1, 7)


def assert_ours_and_close(found, expected, tolerance=1e-10):
    assert isinstance(found, fu.Array)
    assert_allclose(found, expected, tolerance, tolerance)


@pytest.mark.parametrize("solver", ["full", "covariance_eigh", "randomized"])
def test_scikit_learns_pca(solver):
    def fitted(data):
        return PCA(3, svd_solver=solver, power_iteration_normalizer="QR", random_state=0).fit(data)

    expected, x = fitted(DATA), fu.asarray(DATA)
    with sklearn.config_context(array_api_dispatch=True):
        pca = fitted(x)
        assert_ours_and_close(pca.components_, expected.components_)
        assert_ours_and_close(pca.transform(x), expected.transform(DATA))
        assert_ours_and_close(pca.score_samples(x), expected.score_samples(DATA))


def test_scipy(device):
    for function in scipy.special.softmax, scipy.stats.zscore:
        found = function(fu.asarray(DATA, dtype=fu.float32), axis=0)
        assert found.device == device
        assert_ours_and_close(found, function(DATA, axis=0), 1e-5)


def test_einops():
    for use in (
        lambda x: einops.rearrange(x, "(a b) c -> b (c a)", a=8),
        lambda x: einops.reduce(x, "(a b) c -> a", "mean", a=8),
        lambda x: einops.repeat(x, "a b -> a 2 b"),
        lambda x: einops.pack([x, x[:, 0]], "a *")[0],
    ):
        assert_ours_and_close(use(fu.asarray(DATA)), use(DATA))
