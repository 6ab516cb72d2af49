"""The span as a Cholesky factor of its Gram matrix: memory that does not grow with the points."""

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array

from jaxnn.core.checks import epsilon
from jaxnn.core.linear_algebra import matmul, padded_to, stable_cholesky
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Residual
from jaxnn.greedy.span import Candidates, Span, Window, padded_factor
from jaxnn.problems.objective import Objective

# In rounding units: what is added to each atom's squared norm to keep the factor stable.
SHIFT = 16


class GramSpan(Span):
    """Needs only inner products, which are streamed over the points.

    A Gram matrix squares the condition number, so this span stops improving at about the square
    root of the precision of `ColumnSpan`.
    """

    leftover: Residual

    @classmethod
    def of(
        cls, objective: Objective, dictionary: Dictionary, start: Combination, capacity: int
    ) -> "GramSpan":
        """The span of the atoms in use in `start`, with room for `capacity`."""
        used = start.in_use[:, None]
        gram = jnp.where(used & used.T, objective.gram(dictionary, start.atoms, start.atoms), 0)
        factor = stable_cholesky(gram + _shift(jnp.diagonal(gram)))
        loads = jnp.where(used, dictionary.correlate(start.atoms, objective.terms), 0)
        return _with_residual(
            objective,
            dictionary,
            padded_to(start.atoms, capacity),
            start.count,
            padded_factor(factor, capacity),
            padded_to(solve_triangular(factor, loads, trans="T"), capacity),
        )

    def residual(self, objective: Objective, dictionary: Dictionary) -> Residual:
        return self.leftover

    def score(self, objective: Objective, dictionary: Dictionary, atoms: Array) -> Candidates:
        capacity = len(self.atoms)
        products = objective.gram(dictionary, jnp.concatenate([self.atoms, atoms]), atoms)
        mixed = jnp.where(jnp.arange(capacity)[:, None] < self.count, products[:capacity], 0)
        projections = solve_triangular(self.factor, mixed, trans="T")
        norms = jnp.diagonal(products[capacity:])
        schur = products[capacity:] - matmul(projections.T, projections) + _shift(norms)
        return Candidates(atoms, dictionary.correlate(atoms, self.leftover), schur, norms, projections)

    def _extended(
        self, objective: Objective, dictionary: Dictionary, block: Candidates, window: Window
    ) -> "GramSpan":
        corner = stable_cholesky(block.schur)
        target = solve_triangular(corner, block.correlations, trans="T")
        fields = self._bordered(window, block.atoms, block.projections, corner, target)
        return _with_residual(objective, dictionary, *fields)


def _shift(squared_norms: Array) -> Array:
    return jnp.diag(SHIFT * epsilon(squared_norms.dtype) * squared_norms)


def _with_residual(
    objective: Objective,
    dictionary: Dictionary,
    atoms: Array,
    count: Array,
    factor: Array,
    target: Array,
) -> GramSpan:
    combination = Combination(atoms, solve_triangular(factor, target), count)
    return GramSpan(atoms, count, factor, target, objective.residual(dictionary, combination))
