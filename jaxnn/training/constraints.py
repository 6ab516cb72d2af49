"""Keeping a network small: an l1 budget on its outer coefficients, and its path norm."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnn.core.linear_algebra import matmul
from jaxnn.networks.activations import ReLU
from jaxnn.networks.deep import DeepNetwork
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.training.parameters import layers


def path_norm(network: ShallowNetwork | DeepNetwork) -> Float[Array, ""]:
    """The sum of |a_i| (|w_i|_1 + |b_i|)^k, and the same layer by layer for a deep network.

    k is the power of ReLU^k, so that rescaling a neuron leaves the sum alone, and 1 for any other
    activation. Weights are taken as stored, in the network's own coordinates.

    >>> float(path_norm(jaxnn.ShallowNetwork([[1, -2]], [1], [-0.5], jaxnn.ReLU(2))))
    8.0
    """
    require_layers(network, "path_norm")
    power = network.activation.k if isinstance(network.activation, ReLU) else 1
    *hidden, (outer, *_) = layers(network)
    sums = jnp.ones(network.dimension, outer.dtype)
    for weights, biases in hidden:
        sums = (matmul(_magnitude(weights), sums) + _magnitude(biases)) ** power
    outer = outer.T if isinstance(network, ShallowNetwork) else outer
    return matmul(_magnitude(outer), sums).sum()


def within_budget(parameters: Any, bound: Float[Array, ""]) -> Any:
    """The nearest parameters whose outer coefficients have absolute sum at most `bound`."""
    outer = lambda network: layers(network)[-1][0]
    return eqx.tree_at(outer, parameters, _onto_l1_ball(outer(parameters), bound))


def require_layers(network: Any, feature: str) -> None:
    """Refuse a module whose outer layer is not known."""
    if not isinstance(network, ShallowNetwork | DeepNetwork):
        raise TypeError(
            f"{feature} needs a ShallowNetwork or a DeepNetwork, got {type(network).__name__}"
        )


def _magnitude(values: Array) -> Array:
    """|values| with slope zero at zero, so that a penalty leaves a dead weight dead."""
    return values * jnp.sign(values)


def _onto_l1_ball(values: Array, bound: Array) -> Array:
    sizes, bound = jnp.abs(values), bound.astype(values.dtype)
    falling = jnp.sort(sizes.ravel(), descending=True)
    threshold = jnp.max((jnp.cumsum(falling) - bound) / (jnp.cumsum(jnp.ones_like(falling))))
    sizes = jnp.maximum(sizes - jnp.maximum(threshold, 0), 0)
    # Far outside the ball the subtraction rounds, which must not break the budget.
    return jnp.sign(values) * sizes * (bound / jnp.maximum(sizes.sum(), bound))
