import jax
import numpy as np
import pytest

import jaxnn
from jaxnn import DeepNetwork, ReLU, ShallowNetwork, Tanh

X = np.random.default_rng(0).uniform(-1, 1, (20, 2))


def network(activation, *hidden, outputs=(), seed=0):
    """A random network with its own center and scale; shallow if it has one hidden layer."""
    normal = np.random.default_rng(seed).normal
    frame = normal(size=2) / 4, 1.5 + abs(normal(size=2))
    if len(hidden) == 1:
        arrays = normal(size=(*hidden, 2)), normal(size=hidden), normal(size=(*hidden, *outputs))
        return ShallowNetwork(*arrays, activation, *frame)
    sizes = (2, *hidden, *(outputs or (1,)))
    weights = [normal(size=shape) / 2 for shape in zip(sizes[1:], sizes, strict=False)]
    return DeepNetwork(weights, [normal(size=n) / 2 for n in sizes[1:]], activation, *frame)


def close(result, expected):
    return result.shape == expected.shape and np.allclose(result, expected, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize(
    ("f", "g", "kinds"),
    [
        (network(Tanh(), 3), network(Tanh(), 3, seed=1), (ShallowNetwork,) * 2),
        (network(ReLU(2), 3), network(ReLU(2), 4, 3, 2, seed=1), (DeepNetwork,) * 2),
        (network(Tanh(), 3), network(ReLU(2), 3), (jaxnn.NetworkSum, jaxnn.NetworkStack)),
    ],
)
def test_sums_and_stacks(f, g, kinds):
    total, both = jaxnn.add_networks(f, g), jaxnn.stack_networks([f, g])
    assert (type(total), type(both)) == kinds
    assert close(total(X), np.add(f(X), g(X))) and close(both(X), np.column_stack([f(X), g(X)]))
    assert close(jaxnn.scale_network(both, [2, -3])(X), np.asarray(both(X)) * [2, -3])


def test_compositions_and_changes_of_input():
    f, inner = network(ReLU(2), 3), network(ReLU(2), 4, 3, outputs=(2,))
    assert jaxnn.compose(f, inner).depth == 3
    for outer in (f, network(Tanh(), 3)):
        assert close(jaxnn.compose(outer, inner)(X), outer(inner(X)))
    moved = jaxnn.change_input(f, [[2], [-1]], [0.5, 1])
    assert moved.width == 3 and close(moved(X[:, :1]), f(X[:, :1] * [2, -1] + [0.5, 1]))


@pytest.mark.parametrize("activation", [ReLU(1), ReLU(2), ReLU(3), Tanh()], ids=str)
def test_deepening_keeps_the_function(activation):
    f = network(activation, 3)
    deeper, exact = jaxnn.deepen(f, 2), isinstance(activation, ReLU)
    assert deeper.depth == 3 and deeper.sizes[1] <= 2 * (2 * activation.k if exact else 2)
    x = 5 * X if exact else X
    assert np.allclose(deeper(x), f(x), rtol=0, atol=1e-10 if exact else 1e-9)


def test_the_algebra_is_differentiable_under_jit():
    f, g = network(ReLU(2), 3), network(ReLU(2), 4, 3, 2, seed=1)
    blend = lambda t: jaxnn.add_networks(jaxnn.scale_network(f, t), g)(X[0])
    assert np.isclose(jax.jit(jax.grad(blend))(2.0), f(X)[0])


def test_mismatches_are_refused():
    f, vector = network(Tanh(), 3), network(Tanh(), 3, outputs=(3,))
    for call, message in [
        (lambda: jaxnn.add_networks(f, vector), "one shape"),
        (lambda: jaxnn.stack_networks(f, jaxnn.min_network(3)), "same number of inputs"),
        (lambda: jaxnn.compose(f, vector), "3 outputs"),
        (lambda: jaxnn.scale_network(f, [1, 2]), "factor"),
        (lambda: jaxnn.change_input(f, np.eye(3)), "matrix"),
        (lambda: jaxnn.deepen(network(ReLU(0), 3)), "steps"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
