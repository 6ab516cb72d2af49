"""What must hold for any input: seeded, on shapes that other tests compile too."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxnn

SEEDS = pytest.mark.parametrize("seed", range(3))
SQUARE, SGD = jaxnn.Box([0, 0], [1, 1]), optax.sgd(0.01)
ACTIVATIONS = jaxnn.ReLU(3), jaxnn.Tanh(), jaxnn.Cosine()


def random_network(seed):
    normal = np.random.default_rng(seed).normal
    frame = normal(size=2), np.exp(normal(size=2))
    parts = normal(size=(9, 2)), normal(size=9), normal(size=9)
    return jaxnn.ShallowNetwork(*parts, ACTIVATIONS[seed], *frame)


def random_data(seed):
    x = np.random.default_rng(seed).random((300, 2))
    return x, np.sin((3 + seed) * x[:, 0]) * np.exp(x[:, 1])


def random_units(seed):
    """A factor and a shift for each input, and a factor for the output."""
    random = np.random.default_rng(seed)
    factors = 10.0 ** random.uniform(-6, 6, 3)
    return factors[:2], 100 * factors[:2] * random.normal(size=2), factors[2]


def central_differences(f, x, step=1e-5):
    return np.stack([(f(x + h) - f(x - h)) / (2 * step) for h in step * np.eye(x.shape[-1])], -1)


@SEEDS
def test_a_fit_does_not_depend_on_units_or_origins(seed):
    (x, y), (factors, shifts, unit) = random_data(seed), random_units(seed)
    fit = lambda x, y: jaxnn.fit(x, y, jaxnn.ReLU(1), neurons=32)
    plain, moved = fit(x, y), fit(factors * x + shifts, unit * y)
    assert_allclose(moved.network(factors * x + shifts) / unit, plain.network(x), atol=1e-7)
    assert_allclose(moved.relative_error, plain.relative_error, rtol=1e-5)


@SEEDS
def test_an_approximation_does_not_depend_on_units_or_origins(seed):
    (x, _), (factors, shifts, unit) = random_data(seed), random_units(seed)
    f = lambda x: jnp.cos((2 + seed) * x[0] * x[1])
    g, box = lambda x: unit * f((x - shifts) / factors), jaxnn.Box(shifts, shifts + factors)
    approximate = lambda f, box: jaxnn.approximate(f, box, jaxnn.ReLU(2), neurons=64)
    plain, moved = approximate(f, SQUARE), approximate(g, box)
    assert_allclose(moved.network(factors * x + shifts) / unit, plain.network(x), atol=1e-7)


@SEEDS
def test_training_from_an_initial_network_does_not_depend_on_the_inputs_units(seed):
    (x, y), (factors, shifts, _) = random_data(seed), random_units(seed)

    def losses(x):
        return jaxnn.train(jaxnn.initial_network(x, 9, jaxnn.ReLU(3)), (x, y), SGD, steps=5)

    assert_allclose(losses(factors * x + shifts).history.loss, losses(x).history.loss, rtol=1e-8)


@SEEDS
def test_the_order_of_the_points_does_not_matter(seed):
    (x, y), network = random_data(seed), random_network(0)
    order = np.random.default_rng(seed).permutation(len(x))
    for verb in (
        lambda x, y: jaxnn.fit(x, y, jaxnn.ReLU(1), neurons=32, validation=0).network,
        lambda x, y: jaxnn.train(network, (x, y), SGD, steps=1).network,
    ):
        assert_allclose(verb(x[order], y[order])(x), verb(x, y)(x), atol=1e-7)


@SEEDS
def test_round_trips_keep_the_function(seed, tmp_path):
    network, (x, _) = random_network(seed), random_data(seed)
    factors, shifts, unit = random_units(seed)
    jaxnn.save(tmp_path / "network", network)
    there = jaxnn.scale_network(jaxnn.change_input(network, factors, shifts), unit)
    back = jaxnn.scale_network(jaxnn.change_input(there, 1 / factors, -shifts / factors), 1 / unit)
    for same in (jaxnn.load(tmp_path / "network"), network.folded(), jaxnn.as_deep(network), back):
        assert_allclose(same(x), network(x), rtol=1e-6, atol=1e-6)


@SEEDS
def test_derivatives_agree_with_finite_differences(seed):
    network, (x, _) = random_network(seed), random_data(seed)
    slopes, bends = jaxnn.gradient(network, x), jaxnn.hessian(network, x)
    close = lambda found, expected: assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
    close(slopes, central_differences(network, x))
    close(bends, central_differences(lambda x: jaxnn.gradient(network, x), x))
    close(jaxnn.laplacian(network, x), np.trace(bends, axis1=1, axis2=2))


def sampled_error(center):
    spectrum = jaxnn.GaussianSpectrum(center, 0.5)
    network = jaxnn.sample_network(spectrum, SQUARE, jaxnn.Cosine(), neurons=9)
    return jaxnn.error(spectrum, network, SQUARE.sobol(64))


def integral(corner):
    return jaxnn.integrate(random_network(1), jaxnn.Box(corner, 2).gauss(2))


@pytest.mark.parametrize("function", [sampled_error, integral])
def test_jit_vmap_and_grad_agree_with_eager_calls(function):
    at = np.random.default_rng(0).random((2, 2))
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(function)))(at)
    assert_allclose(values, [function(point) for point in at], rtol=1e-10)
    assert_allclose(slopes, [central_differences(function, point) for point in at], rtol=1e-5)
