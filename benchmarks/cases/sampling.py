"""Spectra, sampled networks and Fourier features."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import integrate, stats
from sklearn.kernel_approximation import RBFSampler

import jaxnn
from benchmarks.cases import Case, case, cube, normal
from benchmarks.sampling import numpy_relus

KEY = jax.random.key(3)


def gaussian(dimension=4):
    origin = np.zeros(dimension)
    return jaxnn.GaussianSpectrum(origin + 0.1, 0.7), jaxnn.Ball(origin, 1)


@case("sample_network", 40, 300_000, "the same draws in NumPy")
def _(neurons):
    problem = *gaussian(), jaxnn.ReLU()
    call = lambda key: jaxnn.sample_network(*problem, neurons=neurons, key=key)
    return Case(call, KEY, lambda: numpy_relus((1, neurons), np.full(4, 0.1), 0.7))


@case("as_shallow", 40, 300_000)
def _(neurons):
    return Case(jaxnn.as_shallow, jaxnn.sample_network(*gaussian(), jaxnn.ReLU(2), neurons=neurons))


@case("fourier_features", (30, 40), (40_000, 600), "RBFSampler's fit_transform")
def _(size):
    x, spectrum = normal(size[0], 7), jaxnn.GaussianSpectrum(np.zeros(7), 1)
    call = lambda key: jaxnn.fourier_features(spectrum, features=size[1], key=key)(x)
    options = {"gamma": 0.5, "n_components": size[1], "random_state": 0}
    peer, wrapper = RBFSampler(**options), jaxnn.FourierFeatureTransformer(**options)
    return Case(call, KEY, lambda: peer.fit_transform(x), lambda: wrapper.fit_transform(x))


@case("monte_carlo", 300, 2_000_000, "jax.vmap over split keys")
def _(samples):
    draw = lambda key: jnp.cos(jax.random.normal(key, (3,)).sum())

    def peer():
        values = jax.vmap(draw)(jax.random.split(KEY, samples))
        return values.mean(), values.std(ddof=1) / samples**0.5

    return Case(lambda key: jaxnn.monte_carlo(draw, samples=samples, key=key), KEY, peer)


@case("barron_norm", 2, 60, "scipy.integrate.quad")
def _(dimension):
    density = lambda r: (1 + r / 0.7) ** 1.5 * stats.chi._pdf(r, dimension)
    peer = lambda: integrate.quad(density, 0, np.inf)[0]
    return Case(lambda spectrum: jaxnn.barron_norm(spectrum, 1.5), gaussian(dimension)[0], peer)


@case("expected_error", 2, 60)
def _(dimension):
    spectrum, ball = gaussian(dimension)
    return Case(lambda each: jaxnn.expected_error(each, ball, jaxnn.ReLU(), neurons=50), spectrum)


@case("neurons_needed", 2, 60)
def _(dimension):
    problem = *gaussian(dimension), jaxnn.Cosine()
    return Case(lambda: jaxnn.neurons_needed(*problem, rtol=0.01))


@case("spectrum_of", 1, 2)
def _(dimension):
    return Case(lambda: jaxnn.spectrum_of(lambda x: 1 / (1 + x @ x), cube(dimension)))
