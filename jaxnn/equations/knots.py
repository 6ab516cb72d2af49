"""Kinks across one axis are the knots of a spline, and can be placed as a spline's are.

Greedy steps halve intervals, which leaves some twice as long as they should be. De Boor's
equidistribution of the next derivative evens that out.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnn.dictionaries.dictionary import Combination
from jaxnn.domains.sobol import reverse_bits


def has_kink(atoms: Float[Array, "n d+1"]) -> Bool[Array, " n"]:
    """Which ridges have their kink in the unit ball; the others are polynomials there."""
    return atoms[:, -1] ** 2 < jnp.sum(atoms[:, :-1] ** 2, axis=1)


def axes_of(atoms: Float[Array, "n d+1"]) -> Bool[Array, "n d"]:
    """For each ridge that depends on one coordinate alone, which that is."""
    depends = atoms[:, :-1] != 0
    return depends & (depends.sum(axis=1, keepdims=True) == 1)


def equidistributed(at: Combination, k: int, lower: Array, upper: Array) -> Combination:
    """The ReLU^k atoms of `at`, with the knots of each axis moved to the density best for L2.

    They come from coarse to fine, as if chosen in that order. The coefficients are not set.
    """
    w, b = at.atoms[:, :-1].sum(axis=1), at.atoms[:, -1]
    knots = -b / jnp.where(w == 0, 1, w)
    jumps = jnp.abs(at.coefficients[:, 0] * w**k)

    def along_axis(member: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
        member &= at.in_use & (lower < knots) & (knots < upper)
        spots, count = jnp.where(member, knots, upper), member.sum()
        order = jnp.argsort(spots)
        ends = jnp.concatenate([lower[None], spots[order], upper[None]])
        # A jump of derivative k, over the length that it stands for, estimates derivative k + 1.
        spans = ends[2:] - ends[:-2]
        slopes = jumps[order] / jnp.where(spans > 0, spans, 1)
        slope = lambda shift: slopes[jnp.clip(jnp.arange(len(ends) - 1) + shift, 0, count - 1)]
        shares = (slope(-1) + slope(0)) ** (2 / (2 * k + 3)) * jnp.diff(ends)
        total = jnp.pad(jnp.cumsum(shares), (1, 0))
        ranks = jnp.zeros(len(b), jnp.uint32).at[order].set(np.arange(len(b), dtype=np.uint32) + 1)
        wanted = ranks.astype(b.dtype) / (count + 1).astype(b.dtype)
        moves = jnp.interp(wanted, total / total[-1], ends) - knots
        member &= total[-1] > 0
        return jnp.where(member, moves, 0), jnp.where(member, reverse_bits(ranks), 0)

    moves, levels = jax.vmap(along_axis)(axes_of(at.atoms).T, lower, upper)
    atoms = at.atoms.at[:, -1].add(-w * moves.sum(axis=0))
    return dataclasses.replace(at, atoms=atoms[jnp.lexsort((levels.max(axis=0), ~at.in_use))])
