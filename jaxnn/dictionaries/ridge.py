"""Ridge dictionaries: the neurons of a shallow network."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import require_instance
from jaxnn.core.linear_algebra import project, unit_rows
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.relu_search import propose_relu
from jaxnn.dictionaries.terms import Residual, Term
from jaxnn.networks.activations import AbstractActivation, ReLU, require_activation
from jaxnn.networks.polynomials import constant_neurons, polynomial_count, polynomial_neurons
from jaxnn.networks.shallow import ShallowNetwork

LARGEST_OFFSET = 2.0


class RidgeDictionary(Dictionary):
    """The neurons sigma(w.z + b). An atom is the row (w, b).

    With `ReLU(k)` this is P_k^d: unit directions, and offsets in [-2, 2].
    """

    activation: AbstractActivation

    def __init__(self, activation: AbstractActivation) -> None:
        require_activation(activation)
        self.activation = activation

    def evaluate(self, atoms: Array, z: Array) -> Array:
        return self.activation(_preactivations(atoms, z))

    def apply(self, atoms: Array, term: Term) -> Array:
        if term.operator is None:
            return self.evaluate(atoms, term.points)
        t = _preactivations(atoms, term.points)
        parts = (
            self.activation.derivative(t, part.order) * part.symbol(atoms[:, :-1])
            for part in term.operator
        )
        return functools.reduce(jnp.add, parts)

    def normalised(self, atoms: Array) -> Array:
        offsets = jnp.clip(atoms[:, -1:], -LARGEST_OFFSET, LARGEST_OFFSET)
        return jnp.concatenate([unit_rows(atoms[:, :-1]), offsets], axis=1)

    def sample(self, count: int, dimension: int, key: PRNGKeyArray) -> Array:
        directions = unit_rows(jax.random.normal(key, (count, dimension)))
        offsets = (2 * (jnp.arange(count) * 0.618034 % 1) - 1) / dimension**0.5
        return jnp.column_stack([directions * jnp.sign(directions[:, :1]), offsets])

    def propose(
        self, residual: Residual, chosen: Combination, count: int, key: PRNGKeyArray
    ) -> Array:
        if not isinstance(self.activation, ReLU):
            raise TypeError(f"the greedy search takes ReLU(k), got {self.activation}")
        return propose_relu(self, self.activation.k, residual, chosen, count, key)

    def network(self, atoms: Array, coefficients: Array, center: Array, scale: Array) -> Any:
        return ShallowNetwork(
            atoms[:, :-1], atoms[:, -1], coefficients, self.activation, center, scale
        )

    def require_order(self, order: int) -> None:
        if isinstance(self.activation, ReLU) and order > self.activation.k:
            raise ValueError(
                f"the problem takes derivatives of order {order}, which is too smooth for "
                f"ReLU({self.activation.k}): use ReLU({order}) or a higher power"
            )

    def polynomial_atoms(self, dimension: int, most: int) -> np.ndarray | None:
        if not isinstance(self.activation, ReLU):
            return None
        k = self.activation.k
        if polynomial_count(dimension, k) <= most:
            return polynomial_neurons(dimension, k)
        return constant_neurons(dimension, k) if k < most else None


def as_dictionary(dictionary: Any) -> Dictionary:
    """A dictionary as it is, and an activation as its ridge dictionary."""
    if isinstance(dictionary, AbstractActivation):
        return RidgeDictionary(dictionary)
    require_instance("dictionary", dictionary, Dictionary, "jaxnn.ReLU(2)")
    return dictionary


def _preactivations(atoms: Array, z: Array) -> Array:
    return project(z, atoms[:, :-1]) + atoms[None, :, -1]
