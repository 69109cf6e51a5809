"""Other libraries' own code, on Fusile's arrays."""

import einops.array_api as einops
import numpy as np
import pytest
import scipy.integrate
import scipy.signal
import scipy.special
import scipy.stats
import sklearn
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler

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


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_scikit_learns_gaussian_mixture(covariance):
    def fitted(data):
        options = {"covariance_type": covariance, "init_params": "random", "random_state": 0}
        return GaussianMixture(2, **options).fit(data)

    expected, x = fitted(DATA), fu.asarray(DATA)
    with sklearn.config_context(array_api_dispatch=True):
        mixture = fitted(x)
        assert mixture.n_iter_ == expected.n_iter_
        assert_ours_and_close(mixture.means_, expected.means_, 1e-8)
        assert_ours_and_close(mixture.covariances_, expected.covariances_, 1e-8)
        found = mixture.predict_proba(x)
    assert_ours_and_close(found, expected.predict_proba(DATA), 1e-8)


def test_scikit_learns_scaler(device):
    with sklearn.config_context(array_api_dispatch=True):
        found = StandardScaler().fit_transform(fu.asarray(DATA, dtype=fu.float32))
    assert_ours_and_close(found, (DATA - DATA.mean(0)) / DATA.std(0), 1e-5)


def test_scipys_overlap_add():
    signal, taps = np.tile(DATA.reshape(-1), 5), DATA[:9, 0]
    found = scipy.signal.oaconvolve(fu.asarray(signal), fu.asarray(taps))
    assert_ours_and_close(found, np.convolve(signal, taps))


def test_scipys_filter():
    sections = scipy.signal.butter(4, 0.2, output="sos")
    found = scipy.signal.sosfilt(fu.asarray(sections), fu.asarray(DATA), axis=0)
    assert_ours_and_close(found, scipy.signal.sosfilt(sections, DATA, axis=0))


def test_scipys_least_squares():
    found = scipy.signal.savgol_filter(fu.asarray(DATA), 7, 2, axis=0)
    assert_ours_and_close(found, scipy.signal.savgol_filter(DATA, 7, 2, axis=0), 1e-5)


def test_scipys_quadrature():
    low, high = np.array([0.0, -np.inf, 1.0]), np.array([1.0, np.inf, np.inf])
    expected = scipy.integrate.tanhsinh(lambda x: np.exp(-x * x), low, high)
    found = scipy.integrate.tanhsinh(lambda x: fu.exp(-x * x), fu.asarray(low), fu.asarray(high))
    assert_ours_and_close(found.integral, expected.integral)
    assert found.nfev.tolist() == expected.nfev.tolist()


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
