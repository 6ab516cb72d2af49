import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnn
from benchmarks.sampling import rms_error, slope
from jaxnn.sampling.classify import construction_for

KEYS = 1000
BOX, DISC = jaxnn.Box([0.5, -0.5], [2, 0.5]), jaxnn.Ball([1, 0.2], 0.8)
BUMP = jaxnn.GaussianSpectrum([1.3, 0.4], 0.6)
GAUSSIAN, INTERVAL = jaxnn.GaussianSpectrum(0, 1), jaxnn.Box(-1, 1)
SQUARE_WAVE = jaxnn.Activation(lambda t: jnp.where(t % 1 < 0.5, 1.0, -1.0))


def many(read, *problem, neurons=32, **options):
    draw = lambda key: read(jaxnn.sample_network(*problem, neurons=neurons, key=key, **options))
    return np.asarray(jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(1), KEYS)))


@pytest.mark.parametrize(
    ("domain", "activation", "options"),
    [
        (BOX, jaxnn.Cosine(), {}),
        (DISC, jaxnn.Cosine(), {"stratified": True, "norm": jaxnn.Sobolev(1)}),
        (DISC, jaxnn.ReLU(0), {}),
        (DISC, jaxnn.ReLU(1), {"stratified": True}),
        (DISC, jaxnn.ReLU(2), {}),
        (BOX, jaxnn.ReLU(3), {}),
        (DISC, jaxnn.Sigmoid(), {}),
        (DISC, jaxnn.GELU(), {}),
        (DISC, SQUARE_WAVE, {}),
    ],
)
def test_the_mean_network_is_the_target(domain, activation, options):
    x = np.array([[1, 0.2], [1.7, 0.4], [0.6, -0.4], [1.3, 0]])
    values = many(lambda network: network(x), BUMP, domain, activation, **options)
    truth = np.exp(-np.sum((x - [1.3, 0.4]) ** 2, axis=1) / 0.72)
    assert (np.abs(values.mean(0) - truth) <= 4 * values.std(0) / KEYS**0.5 + 1e-12).all()


@pytest.mark.parametrize(("m", "exact"), [(0, 0.1044957), (1, 0.5913204)])
def test_cosine_errors_follow_the_exact_formula(m, exact):
    rule, problem, norm = INTERVAL.gauss(4), (GAUSSIAN, INTERVAL, jaxnn.Cosine()), jaxnn.Sobolev(m)
    read = lambda network: jaxnn.error(GAUSSIAN, network, rule, norm=norm) ** 2
    squares = 32 * many(read, *problem, norm=norm)
    assert abs(squares.mean() - exact) < 5 * squares.std() / KEYS**0.5
    assert jaxnn.expected_error(*problem, neurons=1, norm=norm) ** 2 == pytest.approx(exact, 1e-4)
    needed = jaxnn.neurons_needed(*problem, atol=0.01, norm=norm)
    assert needed == pytest.approx(exact / 0.01**2, abs=2)


@pytest.mark.parametrize(("k", "mass"), [(0, 0.78739), (3, 0.61760)])
def test_the_mass_of_relu_coefficients(k, mass):
    network = jaxnn.sample_network(GAUSSIAN, INTERVAL, jaxnn.ReLU(k), neurons=2**18)
    assert np.abs(network.ridges.coefficients).sum() == pytest.approx(mass, 0.005)


@pytest.mark.parametrize(
    ("activation", "transform"),
    [
        (jaxnn.Sigmoid(), lambda a: 2 * np.pi * np.sin(a) / np.sinh(np.pi * a)),
        (jaxnn.Tanh(), lambda a: 2 * np.pi * np.sin(a) / np.sinh(np.pi * a / 2)),
        (jaxnn.Softplus(), lambda a: (2 - 2 * np.cos(a)) * np.pi / (a * np.sinh(np.pi * a))),
        (jaxnn.GELU(), lambda a: (2 - 2 * np.cos(a)) * (1 + a**-2) * np.exp(-(a**2) / 2)),
    ],
)
def test_the_transforms_of_differences(activation, transform):
    found = construction_for(activation)
    np.testing.assert_allclose(found.transforms, transform(found.frequencies), 1e-6)


def test_a_bounded_activation_converges_within_its_bound():
    problem = GAUSSIAN, INTERVAL, jaxnn.Activation(lambda t: jnp.sin(t) + jnp.sign(jnp.sin(t**2)))
    few, more = (2**0.5 * rms_error(*problem, neurons) for neurons in (64, 4096))
    assert more < few / 2
    assert more < 1.2 * jaxnn.expected_error(*problem, neurons=4096) < 4 * more


def test_stratified_neurons_converge_faster():
    assert slope(1, jaxnn.ReLU(1), (8, 48), True) == pytest.approx(-1.5, abs=0.15)


def test_a_hundred_dimensions_keep_the_taylor_part_unexpanded():
    origin = np.zeros(100)
    problem = jaxnn.GaussianSpectrum(origin, 1), jaxnn.Ball(origin, 1), jaxnn.ReLU(3)
    network, x = jaxnn.sample_network(*problem, neurons=2**14), np.full((1, 100), 0.08)
    assert network.polynomial(x) == pytest.approx(1 - 0.64 / 2)
    assert network(x) == pytest.approx(np.exp(-0.64 / 2), abs=0.03)
    with pytest.raises(ValueError, match="176851 neurons"):
        jaxnn.as_shallow(network)


def test_as_shallow_is_the_same_function_and_refit_improves_it():
    network, x = jaxnn.sample_network(BUMP, BOX, jaxnn.ReLU(3), neurons=32), BOX.sample(100)
    shallow = jaxnn.as_shallow(network)
    assert shallow.width == 32 + 10
    np.testing.assert_allclose(shallow(x), network(x), atol=1e-10)
    refitted = jaxnn.refit(network, jaxnn.FunctionProblem(BUMP, BOX))
    assert np.abs(refitted(x) - BUMP(x)).max() < np.abs(network(x) - BUMP(x)).max() / 10


def test_refit_keeps_a_large_taylor_part_and_does_not_overfit():
    spectrum, ball = jaxnn.GaussianSpectrum(np.zeros(40), 0.7), jaxnn.Ball(np.zeros(40), 1)
    network, x = jaxnn.sample_network(spectrum, ball, jaxnn.ReLU(2), neurons=30), ball.sample(9999)
    refitted = jaxnn.refit(network, jaxnn.FunctionProblem(spectrum, ball))
    assert isinstance(refitted, jaxnn.TaylorNetwork)
    assert np.mean((refitted(x) - spectrum(x)) ** 2) ** 0.5 < 0.005


def test_units_do_not_matter_in_float32(float32):
    def values(origin, length, height):
        spectrum = height * jaxnn.MaternSpectrum(origin + length / 2, length, 2.5)
        box = jaxnn.Box(origin, origin + length)
        network = jaxnn.sample_network(spectrum, box, jaxnn.ReLU(3), neurons=64)
        return network(origin + length * np.arange(9) / 8) / height

    np.testing.assert_allclose(values(2.0**-13, 2.0**-30, 1e-9), values(0, 1, 1), atol=1e-4)


def test_a_cosine_network_is_differentiable_in_the_spectrum():
    def value(scale):
        spectrum = jaxnn.GaussianSpectrum(0, scale)
        return jaxnn.sample_network(spectrum, INTERVAL, jaxnn.Cosine(), neurons=2**16)([1])

    assert jax.grad(value)(1.0) == pytest.approx(np.exp(-0.5), 0.02)


@pytest.mark.parametrize(
    ("spectrum", "activation", "options", "cause"),
    [
        (jaxnn.LaplaceSpectrum(0), jaxnn.ReLU(0), {}, "moment of order 1.*infinite"),
        (GAUSSIAN, jaxnn.Activation(lambda t: t**3 - t), {}, "is a polynomial"),
        (GAUSSIAN, jaxnn.Activation(jnp.exp), {}, "not finite"),
        (BUMP, jaxnn.Cosine(), {}, "dimension 2, but the domain has dimension 1"),
        (GAUSSIAN, jaxnn.ReLU(1), {"norm": jaxnn.Sobolev(2)}, "not in H"),
        (GAUSSIAN, jaxnn.GELU(), {"neurons": 2}, "at least 3"),
        (GAUSSIAN, jaxnn.Cosine(), {"neurons": 10**12}, "memory"),
    ],
)
def test_bad_requests_are_named(spectrum, activation, options, cause):
    with pytest.raises(ValueError, match=cause):
        jaxnn.sample_network(spectrum, INTERVAL, activation, **{"neurons": 8} | options)
