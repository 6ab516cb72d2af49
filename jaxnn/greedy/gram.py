"""The span as a Cholesky factor of its Gram matrix: memory that does not grow with the points."""

import dataclasses

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool

from jaxnn.core.checks import epsilon
from jaxnn.core.linear_algebra import diagonal, matmul, padded_to, stable_cholesky
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Residual
from jaxnn.greedy.span import RESOLVED, Candidates, Span, Window, padded_factor
from jaxnn.problems.objective import Objective

# In rounding units: what is added to each atom's squared norm to keep the factor stable.
SHIFT = 16


class GramSpan(Span):
    """Needs only inner products, which are streamed over the points.

    A Gram matrix squares the condition number, so this span stops improving at about the square
    root of the precision of `ColumnSpan`.
    """

    leftover: Residual
    out_of_digits: Bool[Array, ""]

    @classmethod
    def of(
        cls, objective: Objective, dictionary: Dictionary, start: Combination, capacity: int
    ) -> "GramSpan":
        """The span of the atoms in use in `start`, with room for `capacity`."""
        used = start.in_use[:, None]
        gram = jnp.where(used & used.T, objective.gram(dictionary, start.atoms), 0)
        factor = stable_cholesky(gram + stabilising_shift(diagonal(gram)))
        loads = jnp.where(used, dictionary.correlate(start.atoms, objective.terms), 0)
        return _with_residual(
            objective,
            dictionary,
            padded_to(start.atoms, capacity),
            start.count,
            padded_factor(factor, capacity),
            padded_to(solve_triangular(factor, loads, trans="T"), capacity),
            jnp.array(False),
        )

    def residual(self, objective: Objective, dictionary: Dictionary) -> Residual:
        return self.leftover

    def is_limited_by_damping(self, objective: Objective) -> Bool[Array, ""]:
        """Whether the residual is no more than the shift would leave of a target in the span."""
        squared_norms = jnp.sum(self.factor**2, axis=0)[:, None]
        size = jnp.sum(squared_norms * self.combination().coefficients ** 2)
        left = dataclasses.replace(objective, terms=self.leftover).squared_norms().sum()
        return left < SHIFT * epsilon(left.dtype) * size / 2

    def score(self, objective: Objective, dictionary: Dictionary, atoms: Array) -> Candidates:
        mixed, gram, correlations = objective.cross_products(
            dictionary, self.combination(), atoms, self.leftover
        )
        projections, norms = solve_triangular(self.factor, mixed, trans="T"), diagonal(gram)
        schur = gram - matmul(projections.T, projections) + stabilising_shift(norms)
        return Candidates(atoms, correlations, schur, norms, projections)

    def _extended(
        self, objective: Objective, dictionary: Dictionary, block: Candidates, window: Window
    ) -> "GramSpan":
        corner = stable_cholesky(block.schur)
        target = solve_triangular(corner, block.correlations, trans="T")
        fields = self._bordered(window, block.atoms, block.projections, corner, target)
        pivots = diagonal(corner) ** 2
        unresolved = window.keep & (pivots < RESOLVED * epsilon(pivots.dtype) * block.squared_norms)
        out_of_digits = 2 * unresolved.sum() >= window.keep.sum()
        return _with_residual(objective, dictionary, *fields, out_of_digits)


def stabilising_shift(squared_norms: Array) -> Array:
    """What to add to a Gram matrix with this diagonal."""
    return jnp.diag(SHIFT * epsilon(squared_norms.dtype) * squared_norms)


def _with_residual(
    objective: Objective,
    dictionary: Dictionary,
    atoms: Array,
    count: Array,
    factor: Array,
    target: Array,
    out_of_digits: Array,
) -> GramSpan:
    combination = Combination(atoms, solve_triangular(factor, target), count)
    leftover = objective.residual(dictionary, combination)
    return GramSpan(atoms, count, factor, target, leftover, out_of_digits)
