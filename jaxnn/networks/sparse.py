"""Layered networks whose weight matrices are mostly zero."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnn.core.checks import to_device
from jaxnn.core.memory import require_memory
from jaxnn.core.sums import map_over_points
from jaxnn.networks.activations import AbstractActivation
from jaxnn.networks.deep import DeepNetwork
from jaxnn.networks.network import Network, standardised


class SparseLayer(eqx.Module):
    """An affine map whose matrix has `weights[i]` at (`rows[i]`, `columns[i]`), sorted by row."""

    rows: Int[Array, " entries"]
    columns: Int[Array, " entries"]
    weights: Float[Array, " entries"]
    biases: Float[Array, " outputs"]

    @classmethod
    def of(cls, matrix: Any, biases: Any = 0.0) -> "SparseLayer":
        """The layer of a SciPy sparse matrix."""
        entries = matrix.tocsr().tocoo()
        rows, columns = (jax.device_put(index.astype(np.int32)) for index in entries.coords)
        return cls(
            rows, columns, to_device(entries.data), to_device(biases + np.zeros(matrix.shape[0]))
        )

    def on_columns(self, inputs: Float[Array, "inputs N"]) -> Float[Array, "outputs N"]:
        """The map applied to each column."""
        terms = self.weights[:, None] * inputs[self.columns]
        sums = jax.ops.segment_sum(terms, self.rows, len(self.biases), indices_are_sorted=True)
        return sums + self.biases[:, None]


class SparseNetwork(Network):
    """A `DeepNetwork` with sparse layers. A point costs one product for each stored weight."""

    layers: tuple[SparseLayer, ...]
    activation: AbstractActivation
    center: Float[Array, " d"]
    scale: Float[Array, " d"]
    scalar: bool = eqx.field(static=True)

    @property
    def dimension(self) -> int:
        return self.center.shape[-1]

    @property
    def depth(self) -> int:
        """The number of hidden layers."""
        return len(self.layers) - 1

    @property
    def sizes(self) -> tuple[int, ...]:
        """The layer sizes from input to output."""
        return (self.dimension, *(layer.biases.shape[-1] for layer in self.layers))

    @property
    def nonzeros(self) -> int:
        """The number of stored weights."""
        return sum(layer.weights.shape[-1] for layer in self.layers)

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, "N ..."]:
        def on_chunk(chunk: Array) -> Array:
            values = self.layers[0].on_columns(standardised(chunk, self.center, self.scale).T)
            for layer in self.layers[1:]:
                values = layer.on_columns(self.activation(values))
            return values[0] if self.scalar else values.T

        return map_over_points(on_chunk, x, max(len(layer.weights) for layer in self.layers))

    def dense(self) -> DeepNetwork:
        """The same network with full matrices, if they fit in memory."""
        shapes = list(zip(self.sizes[1:], self.sizes, strict=False))
        require_memory(f"a dense network of sizes {self.sizes}", 3 * sum(m * n for m, n in shapes))
        weights, biases = _matrices(self.layers, tuple(shapes)), [k.biases for k in self.layers]
        return DeepNetwork(weights, biases, self.activation, self.center, self.scale, self.scalar)


@eqx.filter_jit
def _matrices(layers: tuple[SparseLayer, ...], shapes: tuple[tuple[int, int], ...]) -> list[Array]:
    return [
        jnp.zeros(shape, layer.weights.dtype).at[layer.rows, layer.columns].add(layer.weights)
        for layer, shape in zip(layers, shapes, strict=True)
    ]
