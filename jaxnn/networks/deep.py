"""Fully connected networks of any depth."""

import itertools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import random_key, whole_number
from jaxnn.core.linear_algebra import matmul
from jaxnn.core.memory import require_memory
from jaxnn.core.sums import map_over_points
from jaxnn.networks.activations import AbstractActivation, require_activation
from jaxnn.networks.network import Network, input_map, parameter, standardised


class DeepNetwork(Network):
    """Affine layers with the activation between them, applied to z = (x - center) / scale.

    `weights[l]` has shape (outputs, inputs) and `biases[l]` (outputs,). With `scalar`, which is
    the default when the last layer has one output, a point gives a number rather than (1,).
    """

    weights: tuple[Float[Array, "outputs inputs"], ...]
    biases: tuple[Float[Array, " outputs"], ...]
    activation: AbstractActivation
    center: Float[Array, " d"]
    scale: Float[Array, " d"]
    scalar: bool = eqx.field(static=True)

    def __init__(
        self,
        weights: Sequence[Any],
        biases: Sequence[Any],
        activation: AbstractActivation,
        center: Any = 0,
        scale: Any = 1,
        scalar: bool | None = None,
    ) -> None:
        require_activation(activation)
        self.weights = tuple(parameter(f"weights[{i}]", w) for i, w in enumerate(weights))
        self.biases = tuple(parameter(f"biases[{i}]", b) for i, b in enumerate(biases))
        self.activation = activation
        _require_chained(self.weights, self.biases)
        self.center, self.scale = input_map(center, scale, self.weights[0], self.dimension)
        self.scalar = self.sizes[-1] == 1 if scalar is None else scalar
        if self.scalar and self.sizes[-1] != 1:
            raise ValueError(f"a scalar network needs one output, got {self.sizes[-1]}")

    @classmethod
    def init(
        cls,
        sizes: Sequence[int],
        activation: AbstractActivation,
        *,
        key: PRNGKeyArray | None = None,
        center: Any = 0,
        scale: Any = 1,
    ) -> "DeepNetwork":
        """A random network with the given `sizes`, from input to output.

        Each layer's weights are scaled so that unit normal inputs keep a unit mean square.
        """
        require_activation(activation)
        sizes = [whole_number("each of sizes", size) for size in sizes]
        if len(sizes) < 2:
            raise ValueError(f"sizes must give at least the input and output sizes, got {sizes}")
        shapes = [(outputs, inputs) for inputs, outputs in itertools.pairwise(sizes)]
        require_memory(f"a network of sizes {sizes}", sum(m * n for m, n in shapes))
        weights, biases = _random_layers(tuple(shapes), activation, random_key(key))
        return cls(weights, biases, activation, center, scale)

    @property
    def depth(self) -> int:
        """The number of hidden layers."""
        return len(self.weights) - 1

    @property
    def dimension(self) -> int:
        return self.weights[0].shape[-1]

    @property
    def sizes(self) -> tuple[int, ...]:
        """The layer sizes from input to output."""
        return (self.dimension, *(bias.shape[-1] for bias in self.biases))

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, "N ..."]:
        def on_chunk(chunk: Array) -> Array:
            # With a column for each point, the products of a narrow network's gradient are faster.
            values = standardised(chunk, self.center, self.scale).T
            for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
                values = matmul(weight, self.activation(values) if layer else values)
                values = values + bias[:, None]
            return values[0] if self.scalar else values.T

        return map_over_points(on_chunk, x, max(self.sizes))


@eqx.filter_jit
def _random_layers(
    shapes: tuple[tuple[int, int], ...], activation: AbstractActivation, key: PRNGKeyArray
) -> tuple[list[Array], list[Array]]:
    normal_quantiles = jax.scipy.special.ndtri((jnp.arange(256) + 0.5) / 256)
    mean_square = jnp.mean(activation(normal_quantiles) ** 2)
    weights, biases = [], []
    for layer, (outputs, inputs) in enumerate(shapes):
        draws = jax.random.normal(jax.random.fold_in(key, layer), (outputs, inputs + 1))
        weights.append(draws[:, 1:] / jnp.sqrt(inputs * (mean_square if layer else 1.0)))
        biases.append(draws[:, 0] * (0.1 if layer < len(shapes) - 1 else 0.0))
    return weights, biases


def _require_chained(weights: tuple[Array, ...], biases: tuple[Array, ...]) -> None:
    if not weights or len(weights) != len(biases):
        raise ValueError(
            f"weights and biases need one entry for each layer, got {len(weights)} and "
            f"{len(biases)}"
        )
    for layer, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        if weight.ndim != 2 or bias.shape != weight.shape[:1]:
            raise ValueError(
                f"layer {layer} needs weights (outputs, inputs) and biases (outputs,), "
                f"got {weight.shape} and {bias.shape}"
            )
        if layer and weight.shape[1] != len(biases[layer - 1]):
            raise ValueError(
                f"weights[{layer}] takes {weight.shape[1]} inputs, but layer {layer - 1} has "
                f"{len(biases[layer - 1])} outputs"
            )
