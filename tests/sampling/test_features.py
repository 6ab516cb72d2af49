import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_approximation import RBFSampler

import jaxnn


@pytest.mark.parametrize("draws", ["sobol", "orthogonal", "independent"])
def test_an_odd_number_of_features_is_unbiased(draws):
    x = np.random.default_rng(0).uniform(-1, 1, (4, 3))
    spectrum = 2 * jaxnn.LaplaceSpectrum([5, 0, 0], 1.5)

    def gram(key):
        z = jaxnn.fourier_features(spectrum, features=7, key=key, draws=draws)(x)
        return z @ z.T

    estimate = jaxnn.monte_carlo(gram, samples=4000)
    gaps = np.abs(estimate.mean - 2 * np.exp(-cdist(x, x) / 1.5))
    assert (gaps < 4 * estimate.standard_error).all()


@pytest.mark.parametrize(("d", "share"), [(2, 1 / 20), (10, 1 / 3)])
def test_the_default_map_beats_rbf_sampler(d, share):
    x = np.random.default_rng(0).standard_normal((100, d))
    squared = cdist(x, x, "sqeuclidean")
    gamma = 1 / np.median(squared)
    spectrum = jaxnn.GaussianSpectrum(np.zeros(d), (2 * gamma) ** -0.5)
    error = lambda z: np.mean((z @ z.T - np.exp(-gamma * squared)) ** 2)
    own = peer = 0
    for seed in range(10):
        phi = jaxnn.fourier_features(spectrum, features=1024, key=jax.random.key(seed))
        own += error(np.asarray(phi(x)))
        peer += error(
            RBFSampler(gamma=gamma, n_components=1024, random_state=seed).fit_transform(x)
        )
    assert own < share * peer


def test_only_kernels_have_features():
    with pytest.raises(ValueError, match="positive definite"):
        jaxnn.fourier_features(-jaxnn.GaussianSpectrum(0), features=8)
    with pytest.raises(ValueError, match="draws must be one of"):
        jaxnn.fourier_features(jaxnn.GaussianSpectrum(0), features=8, draws="halton")


def test_the_standard_error_survives_chunks_and_a_large_mean():
    estimate = jaxnn.monte_carlo(lambda key: 1e9 + jax.random.uniform(key), samples=300_001)
    assert estimate.standard_error == pytest.approx((12 * 300_001) ** -0.5, 0.01)
    assert abs(estimate.mean - 1e9 - 0.5) < 4 * estimate.standard_error
