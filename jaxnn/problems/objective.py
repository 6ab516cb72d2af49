"""Objectives: a problem on one rule, as the arrays that the compiled engine works on."""

import dataclasses
import functools
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnn.core.linear_algebra import matmul
from jaxnn.core.sums import across_devices, map_over_points, sum_over_points
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Residual, Term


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

    def total(self, summand: Callable[[Term], Array], width: int) -> Array:
        """The sum of `summand` over chunks of every term."""
        sums = (sum_over_points(summand, term, width) for term in self.terms)
        return functools.reduce(jnp.add, sums)

    def residual(self, dictionary: Dictionary, combination: Combination) -> Residual:
        """The terms with what `combination` leaves of their values."""
        return tuple(
            term.with_values(term.values - _pointwise(dictionary, combination, term))
            for term in self.terms
        )

    def squared_errors(self, dictionary: Dictionary, combination: Combination) -> Float[Array, " c"]:
        """The objective's value at `combination`, output by output."""
        return _squared_norms(self.residual(dictionary, combination))

    def squared_norms(self) -> Float[Array, " c"]:
        """The objective's value at zero, output by output."""
        return _squared_norms(self.terms)

    def gram(self, dictionary: Dictionary, left: Array, right: Array) -> Float[Array, "a b"]:
        """The inner products of two sets of atoms, in bounded memory."""

        def summand(chunk: Term) -> Array:
            weighted = chunk.weights[:, None] * dictionary.apply(right, chunk)
            return matmul(dictionary.apply(left, chunk).T, weighted)

        return self.total(summand, (len(left) + len(right)) // 2)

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
        return matmul(dictionary.apply(combination.atoms, chunk), combination.coefficients)

    return map_over_points(on_chunk, term, len(combination.atoms))
