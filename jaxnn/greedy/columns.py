"""The span as orthonormal columns over the points: accurate to rounding."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxnn.core.checks import epsilon
from jaxnn.core.linear_algebra import (
    diagonal,
    inner,
    matmul,
    padded_to,
    stable_cholesky,
    triangular_inverse,
)
from jaxnn.core.sums import across_devices
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Residual
from jaxnn.greedy.basis import Basis
from jaxnn.greedy.span import RESOLVED, Candidates, Span, Window, padded_factor
from jaxnn.problems.objective import Objective

# In rounding units: the Tikhonov weight of each atom, relative to its norm.
DAMPING = 4
# In rounding units: the noise in a difference of Gram matrices, relative to |h|^2.
GRAM_NOISE = 50
MOST_PASSES = 5


class ColumnSpan(Span):
    """Stores the basis as a (capacity, rows + capacity) matrix.

    Each slot has an entry of its own that damps its atom at the level of rounding. No atom is then
    dependent on the others, and coefficients cannot outgrow the precision.
    """

    basis: Float[Array, "capacity length"]
    remainder: Float[Array, "length c"]

    @classmethod
    def of(
        cls, objective: Objective, dictionary: Dictionary, start: Combination, capacity: int
    ) -> "ColumnSpan":
        """The span of the atoms in use in `start`, with room for `capacity`."""
        window = Window(jnp.zeros_like(start.count), start.in_use)
        block = _damped_columns(objective, dictionary, start.atoms, window, capacity)
        done = _orthonormalise(block, window.keep)
        target = padded_to(objective.target_columns(), len(block))
        coordinates, remainder = _split_off(done.block, target)
        correction, remainder = _split_off(done.block, remainder)
        return cls(
            padded_to(start.atoms, capacity),
            start.count,
            padded_factor(done.corner, capacity),
            padded_to(coordinates + correction, capacity),
            padded_to(done.block.T, capacity),
            remainder,
        )

    def residual(self, objective: Objective, dictionary: Dictionary) -> Residual:
        return objective.residual_of_columns(self.remainder)

    def score(self, objective: Objective, dictionary: Dictionary, atoms: Array) -> Candidates:
        columns = padded_to(objective.columns(dictionary, atoms), len(self.remainder))
        basis = Basis(self.basis, self.count)
        projections = basis.coordinates(columns)
        gram = inner(columns, columns)
        norms, unit = diagonal(gram), epsilon(gram.dtype)
        difference = gram - matmul(projections.T, projections)

        def from_remainders() -> Array:
            outside = columns - basis.combined(projections)
            return inner(outside, outside) + jnp.diag((DAMPING * unit) ** 2 * norms)

        unresolved = jnp.mean(diagonal(difference) < RESOLVED * unit * norms) > 0.5
        schur = lax.cond(
            unresolved, from_remainders, lambda: difference + jnp.diag(GRAM_NOISE * unit * norms)
        )
        return Candidates(atoms, inner(self.remainder, columns).T, schur, norms, projections)

    def _extended(
        self, objective: Objective, dictionary: Dictionary, block: Candidates, window: Window
    ) -> "ColumnSpan":
        columns = _damped_columns(objective, dictionary, block.atoms, window, len(self.atoms))
        # Rounding leaves a little of the remainder in the span, which would swamp small scores.
        correction = across_devices(matmul(self.basis, self.remainder))
        remainder = self.remainder - matmul(correction.T, self.basis).T
        earlier = Basis(self.basis, self.count)
        done = _orthonormalise(columns, window.keep, earlier, block.projections)
        coordinates, remainder = _split_off(done.block, remainder)
        atoms, count, factor, target = self._bordered(
            window, block.atoms, done.above, done.corner, coordinates
        )
        basis = window.write(self.basis, done.block.T, axis=0)
        return ColumnSpan(atoms, count, factor, target + correction, basis, remainder)


def _damped_columns(
    objective: Objective, dictionary: Dictionary, atoms: Array, window: Window, capacity: int
) -> Array:
    columns = jnp.where(window.keep[None, :], objective.columns(dictionary, atoms), 0)
    norms = jnp.sqrt(across_devices(jnp.sum(columns**2, axis=0)))
    damping = jnp.where(norms > 0, DAMPING * epsilon(norms.dtype) * norms, window.keep)
    own_row = jnp.arange(capacity)[:, None] == window.start + jnp.arange(len(atoms))[None, :]
    return jnp.concatenate([columns, jnp.where(own_row, damping[None, :], 0)])


def _split_off(basis: Array, vectors: Array) -> tuple[Array, Array]:
    coordinates = inner(vectors, basis).T
    return coordinates, vectors - matmul(basis, coordinates)


class _Passes(NamedTuple):
    """The columns equal basis @ above + block @ corner; `pending` is still to come off `block`."""

    block: Array
    above: Array
    corner: Array
    pending: Array
    passes: Array
    finished: Array


def _orthonormalise(
    columns: Array,
    keep: Bool[Array, " b"],
    basis: Basis | None = None,
    pending: Array | None = None,
) -> _Passes:
    """Block Gram-Schmidt with Cholesky steps, repeated until a pass changes little."""
    identity = jnp.eye(len(keep), dtype=columns.dtype)
    pending = identity[:0] if pending is None else pending

    def one_pass(state: _Passes) -> _Passes:
        block = state.block if basis is None else state.block - basis.combined(state.pending)
        above = state.above + matmul(state.pending, state.corner)
        gram = inner(block, block)
        triangle = stable_cholesky(gram)
        block, corner = matmul(block, triangular_inverse(triangle)), matmul(triangle, state.corner)
        change = jnp.sum((gram - jnp.where(keep[None, :], identity, 0)) ** 2)
        finished = ((state.passes > 0) & (change < 0.25)) | (state.passes + 1 >= MOST_PASSES)
        pending = state.pending
        if basis is not None:
            pending = lax.cond(finished, lambda: state.pending, lambda: basis.coordinates(block))
        return _Passes(block, above, corner, pending, state.passes + 1, finished)

    start = _Passes(columns, 0 * pending, identity, pending, jnp.array(0), jnp.array(False))
    return lax.while_loop(lambda state: ~state.finished, one_pass, start)
