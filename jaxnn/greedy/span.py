"""Spans: the chosen atoms, kept in a form that scores candidates and gives coefficients."""

import abc
from typing import Self

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Residual
from jaxnn.problems.objective import Objective

# In rounding units: the least |h_perp|^2 / |h|^2 that a difference of Gram matrices resolves well.
RESOLVED = 1e3


class Candidates(eqx.Module):
    """Atoms h as a span sees them, with h_perp the part of h outside it.

    `correlations` holds <r, h> for each output and `schur` the products <h_perp, h'_perp>, with a
    little added to the diagonal. Adding h alone lowers the objective by |<r, h>|^2 / |h_perp|^2.
    """

    atoms: Float[Array, "C p"]
    correlations: Float[Array, "C c"]
    schur: Float[Array, "C C"]
    squared_norms: Float[Array, " C"]
    projections: Float[Array, "capacity C"]

    def taken(self, indices: Int[Array, " b"], keep: Bool[Array, " b"]) -> "Candidates":
        """Those at `indices`, with zeros where `keep` is false."""
        rows, columns = keep[:, None], keep[None, :]
        return Candidates(
            jnp.where(rows, self.atoms[indices], 0),
            jnp.where(rows, self.correlations[indices], 0),
            jnp.where(rows & columns, self.schur[indices][:, indices], 0),
            jnp.where(keep, self.squared_norms[indices], 0),
            jnp.where(columns, self.projections[:, indices], 0),
        )


class Span(eqx.Module):
    """The first `count` atoms, written as an orthonormal basis times the triangle `factor`.

    `target` holds the coordinates of the target's projection in that basis.
    """

    atoms: Float[Array, "capacity p"]
    count: Int[Array, ""]
    factor: Float[Array, "capacity capacity"]
    target: Float[Array, "capacity c"]

    @abc.abstractmethod
    def residual(self, objective: Objective, dictionary: Dictionary) -> Residual:
        """What the projection leaves of the target."""

    @abc.abstractmethod
    def score(self, objective: Objective, dictionary: Dictionary, atoms: Array) -> Candidates:
        """Measure `atoms` against the span and the residual."""

    @abc.abstractmethod
    def _extended(
        self, objective: Objective, dictionary: Dictionary, block: Candidates, window: "Window"
    ) -> Self:
        """The span with `block` placed in `window`."""

    def append(
        self,
        objective: Objective,
        dictionary: Dictionary,
        candidates: Candidates,
        indices: Int[Array, " b"],
        count: Int[Array, ""] | int,
    ) -> Self:
        """The span with the candidates at the first `count` of `indices` added."""
        capacity, width = len(self.atoms), len(indices)
        count = jnp.minimum(count, capacity - self.count)
        start = jnp.minimum(self.count, capacity - width)
        position = jnp.arange(width) - (self.count - start)
        keep = (position >= 0) & (position < count)
        block = candidates.taken(indices[jnp.clip(position, 0, width - 1)], keep)
        return self._extended(objective, dictionary, block, Window(start, keep))

    def combination(self) -> Combination:
        """The atoms with the coefficients of the projection."""
        return Combination(self.atoms, solve_triangular(self.factor, self.target), self.count)

    def _bordered(
        self, window: "Window", atoms: Array, above: Array, corner: Array, target: Array
    ) -> tuple[Array, Array, Array, Array]:
        """The four fields with new atoms, whose columns of the factor are `above` and `corner`."""
        columns = above + lax.dynamic_update_slice_in_dim(
            jnp.zeros_like(above), corner, window.start, axis=0
        )
        return (
            window.write(self.atoms, atoms, axis=0),
            self.count + window.keep.sum().astype(self.count.dtype),
            window.write(self.factor, columns, axis=1),
            window.write(self.target, target, axis=0),
        )


class Window(eqx.Module):
    """A run of slots from `start`, of which those marked `keep` get new atoms.

    Near the end of the capacity the run reaches back over slots that are already in use.
    """

    start: Int[Array, ""]
    keep: Bool[Array, " b"]

    def write(self, array: Array, block: Array, axis: int) -> Array:
        """`array` with the kept rows or columns of `block` in their slots."""
        old = lax.dynamic_slice_in_dim(array, self.start, len(self.keep), axis)
        new = jnp.where(jnp.expand_dims(self.keep, 1 - axis), block, old)
        return lax.dynamic_update_slice_in_dim(array, new, self.start, axis)


def padded_factor(factor: Float[Array, "n n"], capacity: int) -> Array:
    """A factor grown to `capacity`, with a unit diagonal in the spare slots."""
    return jnp.eye(capacity, dtype=factor.dtype).at[: len(factor), : len(factor)].set(factor)
