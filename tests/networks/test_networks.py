import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import jaxnn
from jaxnn.core.sums import chunk_length

RANDOM = np.random.default_rng(0)
FORMULAS = [
    (jaxnn.ReLU(0), lambda t: np.heaviside(t, 0)),
    (jaxnn.ReLU(3), lambda t: np.maximum(t, 0) ** 3),
    (jaxnn.Cosine(), np.cos),
    (jaxnn.Tanh(), np.tanh),
    (jaxnn.Sigmoid(), special.expit),
    (jaxnn.Softplus(), lambda t: np.logaddexp(t, 0)),
    (jaxnn.GELU(), lambda t: t * special.ndtr(t)),
    (jaxnn.Activation(jnp.arctan), np.arctan),
]


def shallow(activation, n=7, d=3, outputs=()):
    arrays = (RANDOM.normal(size=shape) for shape in ((n, d), n, (n, *outputs)))
    return jaxnn.ShallowNetwork(*arrays, activation, RANDOM.normal(size=d), 1 + RANDOM.random(d))


def by_formula(network, x, sigma=lambda t: np.maximum(t, 0) ** 2):
    z = (x - np.asarray(network.center)) / np.asarray(network.scale)
    t = z @ np.asarray(network.weights).T + np.asarray(network.biases)
    return sigma(t) @ np.asarray(network.coefficients)


@pytest.mark.parametrize(("activation", "formula"), FORMULAS)
def test_activations_match_their_formulas(activation, formula):
    t = np.array([-30, -1.5, 0, 0.3, 30, np.nan])
    with np.errstate(invalid="ignore"):
        assert_allclose(activation(t), formula(t), atol=1e-14)


@pytest.mark.parametrize("k", range(4))
def test_no_derivative_of_relu_is_nan(k):
    t, derivative = jnp.array([-1.0, 0.0, 2.0]), jaxnn.ReLU(k)
    for order in range(k + 3):
        expected = [0, 0, special.perm(k, order) * 2.0 ** (k - order)]
        assert_allclose(jax.jit(jax.vmap(derivative))(t), expected)
        assert_allclose(jaxnn.ReLU(k).derivative(t, order), expected)
        derivative = jax.grad(derivative)


@pytest.mark.parametrize("batch", [(), (0,), (5,), (2, 4)])
@pytest.mark.parametrize(("d", "outputs"), [(1, ()), (3, (2,)), (9, ())])
def test_a_shallow_network_is_its_formula_on_any_batch(batch, d, outputs):
    network, x = shallow(jaxnn.ReLU(2), d=d, outputs=outputs), RANDOM.normal(size=(*batch, d))
    assert network(x).shape == batch + outputs
    assert_allclose(network(x), by_formula(network, x), atol=1e-12)


@pytest.mark.parametrize(("d", "outputs"), [(2, ()), (10, ()), (40, ()), (2, (3,))])
def test_large_batches_equal_the_formula(d, outputs):
    network = shallow(jaxnn.ReLU(2), n=301, d=d, outputs=outputs)
    x = RANDOM.normal(size=(2 * chunk_length(301) + 5, d))
    assert_allclose(network(x), by_formula(network, x), atol=1e-9)


def test_folding_and_features_give_the_same_function():
    network, x = shallow(jaxnn.Tanh()), RANDOM.normal(size=(4, 3))
    assert_allclose(network.folded()(x), network(x))
    assert_allclose(network.features(x) @ network.coefficients, jax.jit(network)(x))


def test_typed_points_work():
    line = shallow(jaxnn.ReLU(2), d=1)
    assert_allclose(line([1, 2, 3]), by_formula(line, np.array([[1.0], [2], [3]])))
    assert_allclose(line(2), line([2.0]))


@pytest.mark.parametrize(
    "network",
    [
        shallow(jaxnn.ReLU(3)),
        shallow(jaxnn.GELU(), outputs=(2,)),
        jaxnn.DeepNetwork.init([3, 6, 5, 1], jaxnn.ReLU(2), scale=2),
        jaxnn.DeepNetwork.init([3, 6, 4], jaxnn.Tanh()),
    ],
)
def test_derivatives_match_finite_differences(network):
    x, steps = RANDOM.normal(size=(5, 3)), 1e-5 * np.eye(3)
    difference = lambda f: np.stack([(f(x + h) - f(x - h)) / 2e-5 for h in steps], axis=-1)
    second = difference(lambda x: jaxnn.gradient(network, x))
    assert_allclose(jaxnn.gradient(network, x), difference(network), atol=1e-6)
    assert_allclose(jaxnn.hessian(network, x), second, atol=1e-6)
    assert_allclose(jaxnn.laplacian(network, x), np.einsum("...ii", second), atol=1e-6)


def test_a_deep_network_is_its_layers():
    network, x = jaxnn.DeepNetwork.init([2, 5, 4, 1], jaxnn.Tanh()), RANDOM.normal(size=(6, 2))
    (w1, w2, w3), (b1, b2, b3) = jax.device_get((network.weights, network.biases))
    assert network.depth == 2
    assert_allclose(network(x), (np.tanh(np.tanh(x @ w1.T + b1) @ w2.T + b2) @ w3.T + b3)[:, 0])


def test_the_input_map_is_not_trained():
    slopes = jax.grad(lambda network: network(jnp.ones(3)))(shallow(jaxnn.Tanh()))
    assert slopes.weights.any() and not slopes.center.any() and not slopes.scale.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: shallow(jaxnn.ReLU())(np.ones((4, 2))), r"\(\.\.\., 3\)"),
        (lambda: jaxnn.ShallowNetwork([[1]], [[0]], [1], jaxnn.ReLU()), "biases must have shape"),
        (lambda: jaxnn.ShallowNetwork([[np.nan]], [0], [1], jaxnn.ReLU()), r"weights\[0, 0\]"),
        (lambda: jaxnn.ShallowNetwork([[1]], [0], [1], jnp.tanh), r"Activation\(fn\)"),
        (lambda: jaxnn.ReLU(1.5), "whole number"),
        (lambda: jaxnn.DeepNetwork.init([2, 10**6, 10**6], jaxnn.ReLU()), "GB"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
