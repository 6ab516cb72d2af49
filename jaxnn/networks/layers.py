"""Joining the layers of dense networks. `algebra` checks what goes in."""

import itertools

import jax
import jax.numpy as jnp
from jax.scipy.linalg import block_diag

from jaxnn.core.linear_algebra import matmul
from jaxnn.core.memory import require_memory
from jaxnn.networks.deep import DeepNetwork
from jaxnn.networks.shallow import ShallowNetwork


@jax.jit
def from_shallow(network: ShallowNetwork) -> DeepNetwork:
    """The same neurons, with zero biases in the last layer."""
    outer = jnp.atleast_2d(network.coefficients.T)
    weights, biases = (
        (network.weights, outer),
        (network.biases, jnp.zeros_like(outer, shape=len(outer))),
    )
    scalar = network.coefficients.ndim == 1
    return DeepNetwork(weights, biases, network.activation, network.center, network.scale, scalar)


def to_shallow(network: DeepNetwork) -> ShallowNetwork:
    """The inverse of `from_shallow`."""
    (inner, outer), frame = network.weights, (network.center, network.scale)
    coefficients = outer[0] if network.scalar else outer.T
    return ShallowNetwork(inner, network.biases[0], coefficients, network.activation, *frame)


@jax.jit
def joined(outer: DeepNetwork, inner: DeepNetwork) -> DeepNetwork:
    """The composition of networks with one activation."""
    entry = outer.weights[0] / outer.scale[None, :]
    bias = outer.biases[0] + matmul(entry, inner.biases[-1] - outer.center)
    weights = (*inner.weights[:-1], matmul(entry, inner.weights[-1]), *outer.weights[1:])
    biases = (*inner.biases[:-1], bias, *outer.biases[1:])
    activation = outer.activation if outer.depth else inner.activation
    return DeepNetwork(weights, biases, activation, inner.center, inner.scale, outer.scalar)


def stacked(parts: list[DeepNetwork]) -> DeepNetwork:
    """Networks of one depth and activation side by side, on the center and scale of the first."""
    center, scale = parts[0].center, parts[0].scale
    sizes = [sum(layer) for layer in zip(*(part.sizes[1:] for part in parts), strict=True)]
    numbers = sum(m * n for m, n in itertools.pairwise([len(center), *sizes]))
    require_memory(f"a network with layers of {sizes}", 2 * numbers)
    entries = [part.weights[0] * (scale / part.scale)[None, :] for part in parts]
    shifts = [matmul(p.weights[0], (center - p.center) / p.scale) for p in parts]
    weights = [block_diag(*layer) for layer in zip(*(p.weights[1:] for p in parts), strict=True)]
    first, *biases = map(jnp.concatenate, zip(*(p.biases for p in parts), strict=True))
    biases = [first + jnp.concatenate(shifts), *biases]
    weights = [jnp.concatenate(entries), *weights]
    return DeepNetwork(weights, biases, parts[0].activation, center, scale, scalar=False)
