"""Thinning a pool of ReLU^k neurons to one from each of many strata of equal mass."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from jaxnn.sampling.construction import Units
from jaxnn.sampling.seeds import open_uniform

MOST_STRATIFIED_DIMENSIONS = 3
POOL_PER_NEURON = 16
# A neuron's group takes the top two bits of its place in the order.
CURVE_BITS = 30


def hilbert_index(cells: Sequence[Any], bits: int) -> Any:
    """The place along a Hilbert curve of cells whose integer coordinates have that many bits.

    It is Skilling's algorithm ("Programming the Hilbert curve", 2004), for NumPy or JAX arrays.
    """
    axes = list(cells)
    if len(axes) == 1:
        return axes[0]
    for bit in range(bits - 1, 0, -1):
        lower = (1 << bit) - 1
        for i in range(len(axes)):
            is_set = (axes[i] >> bit) & 1
            swapped = (axes[0] ^ axes[i]) & (lower * (1 - is_set))
            axes[i] = axes[i] ^ swapped
            axes[0] = axes[0] ^ swapped ^ (lower * is_set)
    index = 0
    for bit in range(bits - 1, -1, -1):
        for axis in axes:
            index = (index << 1) | (((axis >> bit) ^ index) & 1)
    return index


def resampled(pool: Units, count: int, key: PRNGKeyArray) -> Units:
    """`count` units with the mean of `pool` as their expected mean, and its mean |coefficient|.

    The pool is grouped by sign, and in one dimension by direction too. Each group is ordered along
    a Hilbert curve and cut into strata of equal mass, which give one unit each.
    """
    groups, places = _order(pool)
    signs = jnp.array([1, -1] * (2 if pool.weights.shape[1] == 1 else 1))
    order = jnp.argsort((groups.astype(jnp.uint32) << CURVE_BITS) | places, stable=False)
    sizes = jnp.abs(pool.coefficients) / len(order)
    members = groups[None, :] == jnp.arange(len(signs))[:, None]
    masses, last = jnp.where(members, sizes[None, :], 0).sum(1), jnp.cumsum(members.sum(1)) - 1

    reached = lax.stop_gradient(jnp.cumsum(masses))
    shares = jnp.where(reached[-1] > 0, reached / reached[-1], 1)
    ends = jnp.round((count - len(signs)) * shares) + jnp.arange(1, len(signs) + 1)
    slots = jnp.arange(count)
    group = jnp.searchsorted(ends, slots, side="right", method="compare_all")
    stratum_mass = (masses / jnp.diff(ends, prepend=0))[group]
    positions = reached[group] - (ends[group] - slots - open_uniform(key, (count,))) * stratum_mass
    found = jnp.searchsorted(*lax.stop_gradient((jnp.cumsum(sizes[order]), positions)))
    # Rounding must not carry a position into the next group, whose sign is the opposite.
    first = jnp.concatenate([jnp.zeros(1, last.dtype), last[:-1] + 1])
    picked = order[jnp.clip(found, first[group], last[group])]
    return Units(pool.weights[picked], pool.biases[picked], count * signs[group] * stratum_mass)


def _order(pool: Units) -> tuple[Array, Array]:
    """Each neuron's group, and its place on the curve through offsets and directions."""
    directions, biases, coefficients = lax.stop_gradient(pool)
    dimension = directions.shape[1]
    groups, coordinates = (coefficients < 0).astype(jnp.int32), [-biases]
    if dimension == 1:
        groups += 2 * (directions[:, 0] < 0)
    else:
        planar = directions.astype(jnp.float32)
        coordinates.append(jnp.arctan2(planar[:, 1], planar[:, 0]) / (2 * jnp.pi) + 0.5)
    if dimension == 3:
        coordinates.append((1 + directions[:, 2]) / 2)
    bits = (23, 10, 7)[dimension - 1]
    cells = [jnp.clip(c * 2**bits, 0, 2**bits - 1).astype(jnp.uint32) for c in coordinates]
    return groups, hilbert_index(cells, bits)
