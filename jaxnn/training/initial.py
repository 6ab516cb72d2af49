"""Networks to start training from."""

import dataclasses
import itertools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import random_key, to_device, whole_number
from jaxnn.core.data import checked_points
from jaxnn.core.keys import light_key
from jaxnn.core.linear_algebra import matmul
from jaxnn.core.memory import require_memory
from jaxnn.greedy.solution import network_of
from jaxnn.networks.activations import AbstractActivation, ReLU, require_activation
from jaxnn.networks.deep import DeepNetwork
from jaxnn.networks.network import standardised
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.networks.taylor import as_shallow
from jaxnn.training.examples import checked_inputs

SAMPLE_ROWS = 1024
# Powers of ReLU grow fast, so their largest input is held to this, in place of a unit mean square.
LARGEST_INPUT = 2.0


def initial_network(
    x: Any,
    hidden: Any,
    activation: AbstractActivation,
    *,
    outputs: int | None = None,
    key: PRNGKeyArray | None = None,
) -> ShallowNetwork | DeepNetwork:
    """A random network in which each neuron's kink passes through one of the points `x`.

    `hidden` is a width, for a `ShallowNetwork`, or a list of widths, for a `DeepNetwork`. The
    output is a number, or has shape (outputs,). Inputs are centred and scaled as `x` asks, and each
    layer is sized on the data, so that no neuron starts dead and no power of ReLU blows up.

    >>> initial_network([[0, 100], [1, 300], [2, 200]], [8, 8], jaxnn.ReLU(2)).sizes
    (2, 8, 8, 1)
    """
    require_activation(activation)
    x, shallow = checked_points(x), np.ndim(hidden) == 0
    widths = tuple(whole_number("hidden", width) for width in ([hidden] if shallow else hidden))
    count = 1 if outputs is None else whole_number("outputs", outputs)
    sizes = (x.shape[1], *widths, count)
    numbers = sum(n * (m + SAMPLE_ROWS) for m, n in itertools.pairwise(sizes))
    require_memory(f"a network of sizes {list(sizes)}", numbers)

    center = x[0] + (x - x[:1]).mean(axis=0)
    largest = abs(x - center[None]).max(axis=0)
    largest = largest + (largest == 0)
    # A column that is rarely far from its mean must not be blown up by its small deviation.
    scale = largest * ((x - center[None]) / largest[None]).std(axis=0).clip(min=0.25)
    z = to_device((x - center[None]) / scale[None])
    weights, biases = _layers(z, sizes[1:], activation, random_key(key))
    if not shallow:
        return DeepNetwork(weights, biases, activation, center, scale, scalar=outputs is None)
    coefficients = weights[1][0] if outputs is None else weights[1].T
    return ShallowNetwork(weights[0], biases[0], coefficients, activation, center, scale)


def warm_start(
    source: Any, x: Any = None, *, width: int | None = None, key: PRNGKeyArray | None = None
) -> ShallowNetwork:
    """A greedy solution, a sampled network or any shallow one as a `ShallowNetwork` to train.

    The function stays the same. Up to `width`, new neurons are added, with zero coefficients and
    with kinks through the points `x`.
    """
    network = as_shallow(network_of(source))
    extra = 0 if width is None else whole_number("width", width, network.width) - network.width
    if not extra:
        return network
    if x is None:
        raise ValueError("a larger width needs x, the points to spread the new neurons over")
    require_memory(f"{width} neurons", extra * (network.dimension + SAMPLE_ROWS))
    z = standardised(to_device(checked_inputs(x, network)), network.center, network.scale)
    weights, biases = _layers(z, (extra, 1), network.activation, random_key(key))
    zeros = jnp.zeros((extra, *network.coefficients.shape[1:]))
    joined = lambda old, new: jnp.concatenate([old, new.astype(old.dtype)])
    return dataclasses.replace(
        network,
        weights=joined(network.weights, weights[0]),
        biases=joined(network.biases, biases[0]),
        coefficients=joined(network.coefficients, zeros),
    )


@eqx.filter_jit
def _layers(
    z: Array, sizes: tuple[int, ...], activation: AbstractActivation, key: PRNGKeyArray
) -> tuple[list[Array], list[Array]]:
    row_key, *keys = jax.random.split(light_key(key), 2 * len(sizes) + 1)
    if len(z) > SAMPLE_ROWS:
        z = z[jax.random.randint(row_key, (SAMPLE_ROWS,), 0, len(z))]
    values, weights, biases = z, [], []

    def drawn(layer: int, values: Array) -> Array:
        weight = jax.random.normal(keys[2 * layer], (sizes[layer], values.shape[1]), z.dtype)
        # Data says nothing about an input that never varies, so the network must ignore it.
        return jnp.where((values != values[:1]).any(axis=0)[None, :], weight, 0)

    for layer, width in enumerate(sizes[:-1]):
        weight = drawn(layer, values)
        t = matmul(values, weight.T)
        through = jax.random.randint(keys[2 * layer + 1], (width,), 0, len(t))
        kinks = t[through, jnp.arange(width)]
        # A kink through the last point in its direction would leave the neuron dead.
        signs = jnp.where(kinks == t.max(axis=0), -1, 1)
        t = signs[None, :] * (t - kinks[None, :])
        if isinstance(activation, ReLU) and activation.k > 1:
            size = jnp.abs(t).max(axis=0) / LARGEST_INPUT
        else:
            size = jnp.sqrt(jnp.mean(t**2, axis=0))
        size = jnp.where(size > 0, size, 1)
        weights.append(weight * (signs / size)[:, None])
        biases.append(-kinks * signs / size)
        values = activation(t / size[None, :])
    outer = 0.1 * drawn(len(sizes) - 1, values) / values.shape[1] ** 0.5
    return [*weights, outer], [*biases, jnp.zeros(sizes[-1], z.dtype)]
