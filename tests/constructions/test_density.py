import itertools
import math

import jax.numpy as jnp
import numpy as np
import pytest

import jaxnn
from jaxnn import Box, ReLU, ShallowNetwork, Tanh, polynomial_network

X = np.array(list(itertools.product(np.linspace(-1, 1, 9), repeat=2)))
SQUARE = Box([-1, -1], [1, 1])


def random_polynomial(degree):
    coefficients = np.random.default_rng(degree).uniform(-1, 1, (degree + 1,) * 2)
    coefficients[np.add.outer(range(degree + 1), range(degree + 1)) > degree] = 0
    return coefficients, np.polynomial.polynomial.polyval2d(*X.T, coefficients)


@pytest.mark.parametrize("inputs", [1, 2, 7])
def test_minima_and_maxima(inputs):
    x = np.random.default_rng(0).normal(size=(50, inputs))
    assert np.allclose(jaxnn.min_network(inputs)(x), x.min(axis=1), atol=1e-14)
    assert np.allclose(jaxnn.max_network(inputs)(x), x.max(axis=1), atol=1e-14)
    assert jaxnn.max_network(inputs).depth == math.ceil(math.log2(inputs))


def test_the_hexagon_hat_has_four_hidden_layers():
    hat, (x, y) = jaxnn.hexagon_network(), 1.3 * X.T
    assert hat.sizes == (2, 12, 8, 4, 1, 1)
    assert np.allclose(hat(1.3 * X), np.maximum(1 - np.abs([x, y, x - y]).max(axis=0), 0))


@pytest.mark.parametrize("k", [0, 1, 2, 5])
def test_relu_powers_give_their_polynomials_exactly(k):
    coefficients, expected = random_polynomial(k)
    network = polynomial_network(coefficients, ReLU(k))
    assert network.width <= 2 * math.comb(2 + k, k)
    assert np.abs(network(X) - expected).max() < 1e-13


@pytest.mark.parametrize(("k", "degree", "depth"), [(2, 7, 3), (3, 4, 2)])
def test_higher_degrees_are_exact_with_more_layers(k, degree, depth):
    coefficients, expected = random_polynomial(degree)
    network = polynomial_network(coefficients, ReLU(k))
    assert network.depth == depth and np.abs(network(X) - expected).max() < 1e-12


def test_smooth_activations_converge_at_the_stated_order():
    def error(activation, **options):
        network = polynomial_network({(2, 1): 1}, activation, **options)
        return np.abs(network(X) - X[:, 0] ** 2 * X[:, 1]).max()

    assert error(Tanh(), step=0.1, bias=0) == pytest.approx(9.909e-3, rel=1e-3)
    assert error(Tanh(), step=0.05, bias=0) == pytest.approx(2.494e-3, rel=1e-3)
    fourth = [error(Tanh(), step=step, bias=0, order=4) for step in (0.04, 0.02)]
    assert fourth[0] / fourth[1] == pytest.approx(16, rel=0.05)
    assert error(jaxnn.GELU()) < 1e-6 and error(Tanh(), order=4) < 1e-8


def test_impossible_polynomials_are_refused():
    with pytest.raises(ValueError, match="use ReLU"):
        polynomial_network([0, 0, 1], ReLU())
    with pytest.raises(ValueError, match="no polynomial"):
        polynomial_network([0, 0, 0, 1], jaxnn.Activation(jnp.square))
    with pytest.raises(ValueError, match="tuples of d powers"):
        polynomial_network({(1, 0): 1, (2,): 1}, ReLU(2))


def test_rank_depends_on_the_domain():
    neurons = [[1, 0], [0, 1], [1, 1], [1, -1]], [3] * 4, [1] * 4
    assert jaxnn.neuron_rank(ShallowNetwork(*neurons, ReLU()), SQUARE) == 3
    assert jaxnn.neuron_rank(ShallowNetwork(*neurons, Tanh()), SQUARE) == 4
    assert jaxnn.neuron_rank(ShallowNetwork(*neurons, ReLU()), Box([-4, -4], [4, 4])) == 4
    # The last two neurons are alive only in slivers at corners.
    slivers = ShallowNetwork(neurons[0], [-5, 3, -1.9999, -1.9999], [1] * 4, ReLU())
    assert jaxnn.neuron_rank(slivers, SQUARE) == 3


def test_the_kink_test_tells_the_hat_from_shallow_networks():
    hat = jaxnn.hexagon_network()
    result = jaxnn.kink_test(hat, [-2, 0], [2, 0])
    assert result.not_shallow
    assert np.allclose(result.jumps, np.where(abs(result.points[:, 0]) < 1, -1, 0), atol=1e-8)
    assert not jaxnn.kink_test(hat, [-1, 0], [1, 0]).not_shallow
    rows = np.vstack([[0, 1, 0], np.random.default_rng(0).normal(size=(300, 3))])
    shallow = jaxnn.kink_test(
        ShallowNetwork(rows[:, :2], rows[:, 2], np.ones(301), ReLU()), [-2, 0], [2, 0]
    )
    assert not shallow.not_shallow and np.allclose(shallow.jumps, 1, atol=shallow.tolerance)
