"""Ridge dictionaries: the neurons of a shallow network."""

import dataclasses
import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import finite_array, positive_number, require_instance, to_device
from jaxnn.core.linear_algebra import row_lengths, unit_rows
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.placement import Placement, enclosing_ball
from jaxnn.dictionaries.relu_peaks import relu_peaks
from jaxnn.dictionaries.relu_search import propose_relu
from jaxnn.dictionaries.ridge_terms import apply_to_ridges, correlate_ridges, preactivations
from jaxnn.dictionaries.smooth_search import (
    RIDGE_SCALES,
    best_of,
    climb_ridges,
    propose_ridges,
    random_ridges,
)
from jaxnn.dictionaries.terms import Residual, Term
from jaxnn.dictionaries.wave_search import WAVE_SCALES, propose_waves
from jaxnn.networks.activations import (
    AbstractActivation,
    Activation,
    Cosine,
    ReLU,
    require_activation,
)
from jaxnn.networks.polynomials import constant_neurons, polynomial_count, polynomial_neurons
from jaxnn.networks.shallow import ShallowNetwork

CLIMBERS = 2
OFFSETS = (-2.0, 2.0)
MAX_WEIGHT = 64.0
# By default an activation is used only where it is at most this many times its size near zero.
MOST_GROWTH = 1e8


class RidgeDictionary(Dictionary):
    """The neurons sigma(w.z + b), z = (x - center) / scale. An atom is the row (w, b).

    With `ReLU(k)` this is P_k^d: unit directions w, and b in the interval `offsets`. With any
    other activation |w| <= `max_weight`, and b lies in max(|w|, 1) times `offsets`. The default
    `max_weight` is 64, or less for an activation that grows very fast.

    By default `center` and `scale` are those that take the domain into the unit ball. Give numbers
    or (d,) arrays to fix them; `center=0, scale=1` defines the atoms in x itself.
    """

    activation: AbstractActivation
    offsets: tuple[float, float] = eqx.field(static=True, default=OFFSETS)
    max_weight: float = eqx.field(static=True, default=MAX_WEIGHT)
    unit_directions: bool = eqx.field(static=True, default=False)
    placement: Placement = eqx.field(default_factory=Placement)
    search_scale: Array | None = None

    def __init__(
        self,
        activation: AbstractActivation,
        *,
        offsets: Any = OFFSETS,
        max_weight: float | None = None,
        center: Any = None,
        scale: Any = None,
    ) -> None:
        require_activation(activation)
        ends = finite_array("offsets", offsets)
        if ends.shape != (2,) or ends[0] > ends[1]:
            raise ValueError(f"offsets must be a pair (lowest, highest), got {offsets}")
        if max_weight is None:
            max_weight = _default_max_weight(activation)
        elif isinstance(activation, ReLU):
            raise ValueError("ReLU(k) atoms have unit directions, so max_weight does not apply")
        self.activation, self.offsets = activation, (float(ends[0]), float(ends[1]))
        self.max_weight = float(positive_number("max_weight", max_weight))
        self.unit_directions = isinstance(activation, ReLU)
        self.placement, self.search_scale = Placement(center, scale), None

    @property
    def needs_all_digits(self) -> bool:
        return not isinstance(self.activation, ReLU)

    @property
    def search_scales(self) -> tuple[float, ...]:
        if isinstance(self.activation, ReLU):
            return ()
        return WAVE_SCALES if isinstance(self.activation, Cosine) else RIDGE_SCALES

    def at_search_scale(self, scale: Array) -> "RidgeDictionary":
        return eqx.tree_at(lambda d: d.search_scale, self, scale, is_leaf=lambda x: x is None)

    def coordinates(self, center: Array, scale: Array) -> tuple[Array, Array] | None:
        return self.placement.in_place_of(center, scale)

    def evaluate(self, atoms: Array, z: Array) -> Array:
        return self.activation(preactivations(atoms, z))

    def apply(self, atoms: Array, term: Term) -> Array:
        return apply_to_ridges(self.activation, atoms, term)

    def correlate_chunk(self, atoms: Array, chunk: Term) -> Array:
        if chunk.points.shape[1] <= 2:  # Here the ReLU search takes no gradient.
            return super().correlate_chunk(atoms, chunk)
        return correlate_ridges(self.activation, atoms, chunk)

    def normalised(self, atoms: Array) -> Array:
        weights, offsets = atoms[:, :-1], atoms[:, -1:]
        if self.unit_directions:
            return jnp.column_stack([unit_rows(weights), jnp.clip(offsets, *self.offsets)])
        length = row_lengths(weights)
        shrink = self.max_weight / jnp.maximum(length, self.max_weight)
        lowest, highest = (end * jnp.maximum(shrink * length, 1) for end in self.offsets)
        return jnp.column_stack([shrink * weights, jnp.clip(shrink * offsets, lowest, highest)])

    def sample(self, count: int, dimension: int, key: PRNGKeyArray) -> Array:
        if not isinstance(self.activation, ReLU):
            return self.normalised(random_ridges(count, dimension, self.max_weight, key))
        directions = unit_rows(jax.random.normal(key, (count, dimension)))
        offsets = (2 * (jnp.arange(count) * 0.618034 % 1) - 1) / dimension**0.5
        offsets = jnp.clip(offsets, *self.offsets)
        return jnp.column_stack([directions * jnp.sign(directions[:, :1]), offsets])

    def propose(
        self, residual: Residual, chosen: Combination, count: int, key: PRNGKeyArray
    ) -> Array:
        if not self.placement.is_set:
            return self._search(residual, chosen, count, key)
        # The searches expect points in the unit ball.
        center, radius = enclosing_ball(residual)
        residual = tuple(t.in_coordinates(center, jnp.full_like(center, radius)) for t in residual)
        free = RidgeDictionary(self.activation)
        if self.search_scale is not None:
            free = free.at_search_scale(self.search_scale)
        moved = free.normalised(self._moved(chosen.atoms, center, radius))
        atoms = free._search(residual, dataclasses.replace(chosen, atoms=moved), count, key)
        return self.normalised(self._moved(atoms, -center / radius, 1 / radius))

    def _moved(self, atoms: Array, center: Array, radius: Array) -> Array:
        """The same ridges as functions of (z - center) / radius; ReLU^k ones up to a factor."""
        moved = jnp.column_stack([radius * atoms[:, :-1], preactivations(atoms, center[None])[0]])
        return moved / radius if isinstance(self.activation, ReLU) else moved

    def _search(
        self, residual: Residual, chosen: Combination, count: int, key: PRNGKeyArray
    ) -> Array:
        if isinstance(self.activation, ReLU):
            return propose_relu(self, self.activation.k, residual, chosen, count, key)
        if isinstance(self.activation, Cosine):
            return self.normalised(
                propose_waves(0.0, self.search_scale, residual, chosen, count, key)
            )
        return propose_ridges(
            self, self.max_weight, self.search_scale, residual, chosen, count, key
        )

    def strongest(
        self, residual: Residual, chosen: Combination, count: int, key: PRNGKeyArray
    ) -> Array:
        dimension, keys = chosen.atoms.shape[1] - 1, jax.random.split(key)
        if isinstance(self.activation, ReLU):
            peaks = functools.partial(relu_peaks, self, self.activation.k, self.offsets)
            if dimension <= 2:
                return peaks(residual, chosen, count, key)
            # Trial directions are now too sparse, so the best must climb.
            found = peaks(residual, chosen, count - count // 4, key)
            starts = best_of(self, found, residual, count // 4)
        else:
            found = self.propose(residual, chosen, count - 2 * CLIMBERS, keys[0])
            # The highest offsets give the largest atoms, which `propose` has no reason to try.
            far = self.sample(CLIMBERS, dimension, keys[1])
            far = self.normalised(far.at[:, -1].set(self.offsets[1] * self.max_weight))
            starts = jnp.concatenate([best_of(self, found, residual, CLIMBERS), far])
        return jnp.concatenate([found, climb_ridges(self, starts, residual)])

    def network(self, atoms: Array, coefficients: Array, center: Array, scale: Array) -> Any:
        return ShallowNetwork(
            atoms[:, :-1], atoms[:, -1], coefficients, self.activation, center, scale
        )

    def require_order(self, order: int) -> None:
        if not np.isfinite(_probe(self.activation, self.max_weight)).all():
            raise ValueError(
                f"the activation must be finite on [-{3 * self.max_weight:g}, "
                f"{3 * self.max_weight:g}], which weights up to {self.max_weight:g} reach"
            )
        if isinstance(self.activation, ReLU) and order > self.activation.k:
            raise ValueError(
                f"the problem takes derivatives of order {order}, which is too smooth for "
                f"ReLU({self.activation.k}): use ReLU({order}) or a higher power"
            )

    def polynomial_atoms(self, dimension: int, most: int) -> np.ndarray | None:
        if not isinstance(self.activation, ReLU):
            atoms = np.eye(1, dimension + 1, dimension)
        elif polynomial_count(dimension, self.activation.k) <= most:
            atoms = polynomial_neurons(dimension, self.activation.k)
        else:
            atoms = constant_neurons(dimension, self.activation.k)
        allowed = (self.offsets[0] <= atoms[:, -1]) & (atoms[:, -1] <= self.offsets[1])
        return atoms if len(atoms) <= most and allowed.all() else None


def as_dictionary(dictionary: Any) -> Dictionary:
    """A dictionary as it is, and an activation as its ridge dictionary."""
    if isinstance(dictionary, AbstractActivation):
        return RidgeDictionary(dictionary)
    require_instance("dictionary", dictionary, Dictionary, "jaxnn.ReLU(2)")
    return dictionary


def _probe(activation: AbstractActivation, weight: Any) -> np.ndarray:
    """The size of a user's activation where atoms with these weights evaluate it."""
    if not isinstance(activation, Activation):
        return np.ones(np.shape(weight))
    t = np.multiply.outer(weight, np.linspace(-3, 3, 97))
    with jax.ensure_compile_time_eval():
        values = np.abs(activation(to_device(t)))
    if values.shape != t.shape:
        raise ValueError(
            f"an activation must act on every entry, but shape {t.shape} became {values.shape}"
        )
    return values.max(axis=-1)


def _default_max_weight(activation: AbstractActivation) -> float:
    if isinstance(activation, ReLU):
        return 1.0
    weights = MAX_WEIGHT / 2.0 ** np.arange(7)
    sizes = _probe(activation, weights)
    return float(weights[sizes <= MOST_GROWTH * sizes[-1]].max(initial=1))
