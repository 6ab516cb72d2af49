"""The Fourier dictionary, with continuous frequencies."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import finite_array
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.placement import Placement
from jaxnn.dictionaries.ridge_terms import apply_to_ridges, preactivations
from jaxnn.dictionaries.terms import Residual, Term
from jaxnn.dictionaries.wave_polish import polished_waves
from jaxnn.dictionaries.wave_search import WAVE_SCALES, propose_waves, wave_heights
from jaxnn.networks.activations import Cosine
from jaxnn.networks.shallow import ShallowNetwork


class FourierDictionary(Dictionary):
    """F_s^d: the waves (1 + |w|)^-s cos(w.z + b) for all w and b. An atom is the row (w, b).

    Its variation norm is the spectral Barron norm of order `s` on the domain. The result is a
    `ShallowNetwork` of cosines whose coefficients include the factor (1 + |w|)^-s.
    `center` and `scale` define z = (x - center) / scale, as for `RidgeDictionary`.
    """

    s: float = eqx.field(static=True)
    placement: Placement
    search_scale: Array | None

    def __init__(self, s: float = 0, *, center: Any = None, scale: Any = None) -> None:
        order = finite_array("s", s)
        if order.ndim or order < 0:
            raise ValueError(f"s must be one number, at least 0, got {s}")
        self.s, self.placement, self.search_scale = float(order), Placement(center, scale), None

    @property
    def needs_all_digits(self) -> bool:
        return True

    @property
    def polishes(self) -> bool:
        return True

    def polished(self, terms: tuple[Term, ...], few: Combination) -> Combination:
        plain = few.coefficients * self._heights(few.atoms)[:, None]
        return polished_waves(terms, Combination(few.atoms, plain, few.count))

    @property
    def search_scales(self) -> tuple[float, ...]:
        return WAVE_SCALES

    def at_search_scale(self, scale: Array) -> Dictionary:
        return eqx.tree_at(lambda d: d.search_scale, self, scale, is_leaf=lambda x: x is None)

    def coordinates(self, center: Array, scale: Array) -> tuple[Array, Array] | None:
        return self.placement.in_place_of(center, scale)

    def evaluate(self, atoms: Array, z: Array) -> Array:
        return Cosine()(preactivations(atoms, z)) * self._heights(atoms)[None, :]

    def apply(self, atoms: Array, term: Term) -> Array:
        return apply_to_ridges(Cosine(), atoms, term) * self._heights(atoms)[None, :]

    def sample(self, count: int, dimension: int, key: PRNGKeyArray) -> Array:
        return 4 * jax.random.normal(key, (count, dimension + 1))

    def propose(
        self, residual: Residual, chosen: Combination, count: int, key: PRNGKeyArray
    ) -> Array:
        return propose_waves(0.0, self.search_scale, residual, chosen, count, key)

    def strongest(
        self, residual: Residual, chosen: Combination, count: int, key: PRNGKeyArray
    ) -> Array:
        # The constant sits on the cusp of (1 + |w|)^-s, which climbing only circles.
        return propose_waves(self.s, None, residual, chosen, count, key).at[-1].set(0)

    def polynomial_atoms(self, dimension: int, most: int) -> np.ndarray | None:
        return np.zeros((1, dimension + 1)) if most else None

    def network(self, atoms: Array, coefficients: Array, center: Array, scale: Array) -> Any:
        heights = self._heights(atoms).reshape(-1, *[1] * (coefficients.ndim - 1))
        return ShallowNetwork(
            atoms[:, :-1], atoms[:, -1], heights * coefficients, Cosine(), center, scale
        )

    def _heights(self, atoms: Array) -> Array:
        return wave_heights(self.s, jnp.asarray(atoms[:, :-1]))
