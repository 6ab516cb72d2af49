"""Candidate kinks for exact inner products, which score an atom faster than a search could."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.linear_algebra import project, unit_rows
from jaxnn.dictionaries.dictionary import Combination
from jaxnn.dictionaries.directions import trial_directions
from jaxnn.equations.exact import Piece

ANYWHERE, CROSSING, CORNER, WALL, OUTSIDE = range(5)
PATTERN = (ANYWHERE, CROSSING) * 6 + (ANYWHERE, CORNER, WALL, CORNER) + (ANYWHERE,) * 3
# Kinks come this close to a corner or a wall, where solutions are singular.
NEAREST = 1e-3


def propose_kinks(
    pieces: tuple[Piece, ...], k: int, chosen: Combination, count: int, key: PRNGKeyArray
) -> Float[Array, "count d+1"]:
    """Rows (w, b) with kinks anywhere, where the chosen ones crowd, and at corners and walls."""
    edges = jnp.concatenate([piece.outline.vertices[piece.outline.edges] for piece in pieces])
    d, (direction_key, key) = edges.shape[2], jax.random.split(key)
    random = jax.random.uniform(key, (6, count), edges.dtype)
    kinds = np.resize(PATTERN, count)
    kinds[-2:] = OUTSIDE
    edge = edges[(random[0] * len(edges)).astype(int)]
    w = trial_directions(count, chosen.atoms[:, :-1], chosen.count, direction_key)
    if d == 2:
        normals = unit_rows(_turned(edge[:, 1] - edge[:, 0]))
        w = jnp.where(kinds[:, None] == WALL, normals, w)
    heights = project(edges.reshape(-1, d), w)
    lowest, highest = heights.min(axis=0), heights.max(axis=0)
    anywhere = lowest + random[1] * (highest - lowest)

    corner = jnp.sum(w * jnp.where(random[2][:, None] < 0.5, edge[:, 0], edge[:, 1]), axis=1)
    beside = 0.3 * jnp.sign(random[3] - 0.5) * NEAREST ** random[4]
    kinks = corner + jnp.where(random[5] < 0.2, 0, beside)
    if d == 1:
        crowded = w[:, 0] * _in_gaps(edges, k - pieces[0].order, chosen, random[3], random[4])
        kinds[kinds == ANYWHERE] = np.resize([CROSSING, CROSSING, ANYWHERE], sum(kinds == ANYWHERE))
    else:
        crowded = jnp.sum(w * _crossings(chosen, random[3], random[4]), axis=1) + 0.1 * beside
    kinks = jnp.where(kinds == CROSSING, crowded, kinks)
    margin = NEAREST / 10
    usable = (kinds != ANYWHERE) & (kinks > lowest + margin) & (kinks < highest - margin)
    kinks = jnp.where(usable, kinks, jnp.clip(anywhere, lowest + margin, highest - margin))

    # Next to the polynomials the two sides of a kink are alike, and the smaller has more digits.
    side = jnp.where(kinks < (lowest + highest) / 2, -1, 1)
    offsets = jnp.where(kinds == OUTSIDE, 1 + random[1], -side * kinks)
    return jnp.column_stack([side[:, None] * w, offsets])


def _turned(vectors: Array) -> Array:
    return jnp.stack([vectors[:, 1], -vectors[:, 0]], axis=1)


def _crossings(chosen: Combination, first: Array, second: Array) -> Float[Array, "count 2"]:
    """Where random pairs of the chosen kinks meet; not finite for a parallel pair."""
    a, b = (chosen.atoms[(share * chosen.count).astype(int)] for share in (first, second))
    determinant = jnp.sum(a[:, :2] * _turned(b[:, :2]), axis=1, keepdims=True)
    return (b[:, 2:] * _turned(a[:, :2]) - a[:, 2:] * _turned(b[:, :2])) / determinant


def _in_gaps(edges: Array, degree: int, chosen: Combination, noise: Array, shift: Array) -> Array:
    """Points near the middle of the gaps between knots that likely hold the most error."""
    w, b = chosen.atoms.T
    knots = -b / jnp.where(w == 0, 1, w)
    inside = chosen.in_use & (knots > edges.min()) & (knots < edges.max())
    knots = jnp.concatenate([edges.min()[None], jnp.where(inside, knots, edges.max())])
    jumps = jnp.pad(jnp.where(inside, jnp.abs(chosen.coefficients[:, 0]), 0), (1, 0))
    knots, jumps = lax.sort_key_val(knots, jumps)
    gaps = jnp.diff(knots)
    errors = (jumps[1:] + jumps[:-1]) * gaps ** (degree + 0.5)
    ranked = jnp.argsort(-errors * (1 + jnp.resize(noise, gaps.shape)))
    best = ranked[jnp.arange(len(shift)) % jnp.maximum(inside.sum() // 2, 1)]
    return knots[best] + gaps[best] * (0.4 + 0.2 * shift)
