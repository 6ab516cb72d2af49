"""Ridge dictionaries: the neurons of a shallow network."""

import functools
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import require_instance
from jaxnn.core.linear_algebra import project, unit_rows
from jaxnn.core.sums import largest_across_devices
from jaxnn.dictionaries.ascent import ascend
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.directions import trial_directions
from jaxnn.dictionaries.sweep import peaks, sweep
from jaxnn.dictionaries.terms import Residual, Term
from jaxnn.networks.activations import AbstractActivation, ReLU
from jaxnn.networks.polynomials import constant_neurons, polynomial_count, polynomial_neurons
from jaxnn.networks.shallow import ShallowNetwork

K = lambda n, v: type(v)(os.environ.get(n, v))
LARGEST_OFFSET = 2.0


class RidgeDictionary(Dictionary):
    """The neurons sigma(w.z + b). An atom is the row (w, b).

    With `ReLU(k)` this is P_k^d: unit directions, and offsets in [-2, 2].
    """

    activation: ReLU

    def __init__(self, activation: AbstractActivation) -> None:
        require_instance("activation", activation, ReLU, "jaxnn.ReLU(2)")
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
        capacity, dimension = len(chosen.atoms), chosen.atoms.shape[1] - 1
        k, dtype = self.activation.k, chosen.atoms.dtype
        searched = {1: 2, 2: int(count * K("D2", 0.5))}.get(dimension, int(count * K("D3", 1.0)))
        each = {1: count // 2, 2: K("E2", 4)}.get(dimension, K("E3", 1))
        bins = {1: 16 * capacity, 2: K("B2", 256)}.get(dimension, 64)
        direction_key, sweep_key = jax.random.split(key)
        directions = trial_directions(searched, chosen.atoms[:, :-1], chosen.count, direction_key)
        residual = _for_search(residual, jnp.float32 if dimension > 2 else dtype)
        rough = directions.astype(residual[0].points.dtype)
        kinks, correlations = sweep(k, rough, residual, max(bins, count), sweep_key)
        rows, columns = peaks(correlations, each + 1 * (dimension == 1), count)
        atoms = jnp.column_stack([directions[rows], -kinks[rows, columns].astype(dtype)])
        if dimension > 2 and k > max(term.order for term in residual):
            metric = jnp.append(jnp.ones(dimension), K("OM", 0.3) / dimension**0.5).astype(jnp.float32)
            moved = np.flatnonzero(np.arange(count) % 4 < K("MV", 2))
            better = ascend(self, atoms[moved].astype(jnp.float32), residual, K("GS", 8), metric)
            atoms = atoms.at[moved].set(better.astype(dtype))
        return self.normalised(atoms)

    def network(self, atoms: Array, coefficients: Array, center: Array, scale: Array) -> Any:
        return ShallowNetwork(
            atoms[:, :-1], atoms[:, -1], coefficients, self.activation, center, scale
        )

    def require_order(self, order: int) -> None:
        if order > self.activation.k:
            raise ValueError(
                f"the problem takes derivatives of order {order}, which is too smooth for "
                f"ReLU({self.activation.k}): use ReLU({order}) or a higher power"
            )

    def polynomial_atoms(self, dimension: int, most: int) -> np.ndarray | None:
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


def _for_search(residual: Residual, dtype: Any) -> Residual:
    """The residual at unit size and in `dtype`. A search only ranks atoms, so float32 can do."""
    sizes = [jnp.abs(term.weights[:, None] * term.values).max() for term in residual]
    largest = largest_across_devices(functools.reduce(jnp.maximum, sizes))
    largest = jnp.where(largest > 0, largest, 1)
    scaled = tuple(term.with_values(term.values / largest) for term in residual)
    return jax.tree.map(lambda leaf: leaf.astype(dtype), scaled)
