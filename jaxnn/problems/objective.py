"""Objectives: a problem on one rule, as the arrays that the compiled engine works on."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxnn.core.linear_algebra import matmul, panel_products, symmetric_matrix, tall_product
from jaxnn.core.sums import across_devices, map_over_points, sum_over_rules
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Residual, Term

# Products take the chosen atoms in panels of this many, and skip the empty ones.
PANEL = 64
# A Gram matrix sums fastest over chunks of points that are sized for this many atoms.
GRAM_WIDTH = 1024


class Assessment(NamedTuple):
    """How a round did. Squared `errors` over `norms` meet a tolerance, and `merit` ranks rounds."""

    errors: Float[Array, " c"]
    norms: Float[Array, " c"]
    merit: Float[Array, ""]
    at_floor: Bool[Array, ""] | bool = False


class Objective(eqx.Module):
    """The sum over terms and points of weight * |(operator u)(point) - value|^2.

    The user's function is `output_scale` times u, so that thresholds do not depend on units.
    """

    terms: tuple[Term, ...]
    output_scale: Float[Array, " c"]

    @property
    def rows(self) -> int:
        """The number of equations."""
        return sum(len(term.weights) for term in self.terms)

    @property
    def outputs(self) -> int:
        """The number of outputs, c."""
        return self.terms[0].values.shape[1]

    @property
    def dimension(self) -> int:
        """The dimension of the points."""
        return self.terms[0].points.shape[1]

    @property
    def preferred_span(self) -> Any:
        """The span that this objective needs, if any: "columns", "gram" or a `Span` class."""
        return None

    def total(self, summand: Callable[[Term], Any], width: int) -> Any:
        """The sum of `summand` over chunks of every term."""
        return sum_over_rules(summand, self.terms, width)

    def residual(self, dictionary: Dictionary, combination: Combination) -> Residual:
        """The terms with what `combination` leaves of their values."""
        return tuple(
            term.with_values(term.values - _pointwise(dictionary, combination, term))
            for term in self.terms
        )

    def squared_errors(
        self, dictionary: Dictionary, combination: Combination
    ) -> Float[Array, " c"]:
        """The objective's value at `combination`, output by output."""
        return _squared_norms(self.residual(dictionary, combination))

    def squared_norms(self) -> Float[Array, " c"]:
        """The objective's value at zero, output by output."""
        return _squared_norms(self.terms)

    def in_norm(
        self, dictionary: Dictionary, at: Combination, errors: Array
    ) -> tuple[Array, Array]:
        """`errors` from `squared_errors`, and the target's size, in the problem's squared norm."""
        return errors, self.squared_norms()

    def assess(self, dictionary: Dictionary, current: Combination, factor: Any) -> Assessment:
        """How a round did. `factor` is that of the method's `Span`, or None."""
        errors = self.squared_errors(dictionary, current)
        return Assessment(*self.in_norm(dictionary, current, errors), errors.sum())

    def propose(
        self,
        dictionary: Dictionary,
        residual: Residual,
        chosen: Combination,
        count: int,
        key: PRNGKeyArray,
    ) -> Array:
        """At least `count` atoms worth scoring."""
        return dictionary.propose(residual, chosen, count, key)

    def solved(self, dictionary: Dictionary, start: Combination) -> Combination | None:
        """The atoms of `start` with their final coefficients, unless least squares sets those."""
        return None

    def gram(
        self, dictionary: Dictionary, atoms: Array, mixing: Array | None = None
    ) -> Float[Array, "n n"]:
        """The inner products among atoms, or among their sums with the columns of `mixing`."""

        def summand(chunk: Term) -> Array:
            columns = jnp.sqrt(chunk.weights)[:, None] * dictionary.apply(atoms, chunk)
            return panel_products(columns.T if mixing is None else matmul(mixing.T, columns.T))

        size = len(atoms) if mixing is None else mixing.shape[1]
        return symmetric_matrix(self.total(summand, max(len(atoms), GRAM_WIDTH)), size)

    def cross_products(
        self, dictionary: Dictionary, chosen: Combination, atoms: Array, residual: Residual
    ) -> tuple[Float[Array, "capacity n"], Float[Array, "n n"], Float[Array, "n c"]]:
        """The inner products of `atoms` with the chosen ones, each other and the residual."""

        def summand(chunk: Term) -> tuple[Array, Array, Array]:
            roots = jnp.sqrt(chunk.weights)[:, None]
            columns = lambda atoms: roots * dictionary.apply(atoms, chunk)
            new = columns(atoms)
            mixed = by_panel(lambda panel, _: tall_product(columns(panel), new), chosen)
            mixed = jnp.where(chosen.in_use[:, None], mixed.reshape(len(chosen.atoms), -1), 0)
            loads = matmul((roots * chunk.values).T, new)
            return mixed, tall_product(new, new), loads.T

        return dataclasses.replace(self, terms=residual).total(summand, 2 * PANEL)

    def columns(self, dictionary: Dictionary, atoms: Array) -> Float[Array, "rows n"]:
        """The atoms as vectors whose dot products are their inner products."""
        return self._stacked([dictionary.apply(atoms, term) for term in self.terms])

    def target_columns(self) -> Float[Array, "rows c"]:
        """The target as vectors like those of `columns`."""
        return self._stacked([term.values for term in self.terms])

    def residual_of_columns(self, columns: Float[Array, "rows c"]) -> Residual:
        """The functional that takes dot products with `columns`."""
        ends = np.cumsum([len(term.weights) for term in self.terms])
        return tuple(
            term.with_weights(jnp.sqrt(term.weights)).with_values(part)
            for term, part in zip(self.terms, jnp.split(columns, ends)[:-1], strict=True)
        )

    def thinned(self, points: int) -> "Objective":
        """The objective on at most that many points of each term, spread through its rule."""

        def thin(term: Term) -> Term:
            count = len(term.weights)
            kept = np.random.default_rng(0).choice(count, min(points, count), replace=False)
            return jax.tree.map(lambda leaf: leaf if len(leaf) == 1 else leaf[kept], term)

        return dataclasses.replace(self, terms=tuple(thin(term) for term in self.terms))

    def _stacked(self, parts: list[Array]) -> Array:
        pairs = zip(self.terms, parts, strict=True)
        return jnp.concatenate([jnp.sqrt(term.weights)[:, None] * part for term, part in pairs])


def scaled_objective(terms: tuple[Term, ...], output_scale: Float[Array, " c"]) -> Objective:
    """The objective of terms whose values are in the user's units."""
    # Under jit the terms may be constants, whose products XLA would work out slowly as it compiles.
    terms = lax.optimization_barrier(terms)
    scaled = tuple(term.with_values(term.values / output_scale[None, :]) for term in terms)
    return Objective(scaled, output_scale)


def natural_scale(term: Term) -> Float[Array, " c"]:
    """How much each output varies; its size if it is all but constant; one if it is zero."""
    values, weights = jax.lax.stop_gradient((term.values, term.weights / term.weights.sum()))
    largest = jnp.abs(jnp.where(weights[:, None] > 0, values, 0)).max(axis=0)
    largest = jnp.where(largest > 0, largest, 1)
    values = jnp.clip(values / largest[None, :], -1, 1)
    deviation = jnp.sqrt(matmul(weights, (values - matmul(weights, values)[None, :]) ** 2))
    return largest * jnp.where(deviation > 100 * jnp.finfo(values.dtype).eps, deviation, 1)


def _squared_norms(terms: tuple[Term, ...]) -> Array:
    sums = (jnp.sum(term.weights[:, None] * term.values**2, axis=0) for term in terms)
    return across_devices(functools.reduce(jnp.add, sums))


def _pointwise(dictionary: Dictionary, combination: Combination, term: Term) -> Array:
    def on_chunk(chunk: Term) -> Array:
        part = lambda atoms, coefficients: matmul(dictionary.apply(atoms, chunk), coefficients)
        return by_panel(part, combination).sum(axis=0)

    return map_over_points(on_chunk, term, max(PANEL, len(combination.atoms) // 16))


def by_panel(function: Callable[[Array, Array], Array], combination: Combination) -> Array:
    """`function(atoms, coefficients)` for each panel of slots, with no work on empty panels."""
    capacity = len(combination.atoms)
    if capacity <= PANEL or capacity % PANEL:
        return function(combination.atoms, combination.coefficients)[None]
    parts = (combination.atoms, combination.coefficients)
    panels = [part.reshape(capacity // PANEL, PANEL, -1) for part in parts]
    result = jax.eval_shape(function, *(panel[0] for panel in panels))

    def one(panel: tuple[Array, Array, Array]) -> Array:
        return lax.cond(panel[0], function, lambda *_: jnp.zeros_like(result), *panel[1:])

    return lax.map(one, (combination.in_use[::PANEL], *panels))
