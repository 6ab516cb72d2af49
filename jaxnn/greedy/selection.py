"""Choosing a block of atoms among scored candidates, by pivoted Cholesky."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from jaxnn.core.checks import epsilon
from jaxnn.core.linear_algebra import diagonal, matmul
from jaxnn.greedy.span import Candidates


def select(
    candidates: Candidates, width: int, by_reduction: bool = True, weakest: float = 0.1
) -> tuple[Int[Array, " width"], Int[Array, ""]]:
    """The `width` best candidates in order, each given those before, and how many are worthwhile.

    They are ranked by the error that they remove, or else by their plain correlation. The
    worthwhile ones end at the first that gains less than the share `weakest` of the best.
    """
    schur = candidates.schur
    floor = 16 * epsilon(schur.dtype) * jnp.abs(diagonal(schur))

    def pick(rank: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        rows, correlations, pivots, indices, gains = state
        strength = jnp.sum(correlations**2, axis=1)
        merit = strength / (pivots + floor) if by_reduction else strength
        merit = jnp.where(pivots > floor, merit, 0)
        best = jnp.argmax(merit)
        inverse_root = jnp.where(merit[best] > 0, lax.rsqrt(pivots[best] + floor[best]), 0)
        row = (schur[best] - matmul(rows[:, best], rows)) * inverse_root
        return (
            rows.at[rank].set(row),
            correlations - jnp.outer(row, correlations[best] * inverse_root),
            jnp.where(jnp.arange(len(row)) == best, 0, pivots - row**2),
            indices.at[rank].set(best),
            gains.at[rank].set(merit[best]),
        )

    rows = jnp.zeros((width, len(schur)), schur.dtype)
    start = (rows, candidates.correlations, diagonal(schur), jnp.zeros(width, int), rows[:, 0])
    *_, indices, gains = lax.fori_loop(0, width, pick, start)
    weak = ~(gains > weakest * gains[0])
    return indices, jnp.where(weak, jnp.arange(width), width).min()
