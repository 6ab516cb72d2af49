"""The random numbers behind each neuron: independent, quasi-random or in orthogonal blocks."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import float_dtype
from jaxnn.core.keys import light_key
from jaxnn.core.linear_algebra import unit_rows
from jaxnn.core.trigonometry import cos_turns
from jaxnn.domains.ball import sphere_from_cube
from jaxnn.domains.sobol import sobol_points


class Seeds(NamedTuple):
    """For each neuron, a uniform level that sets the size of its frequency, a uniform unit vector
    that sets the direction, and a uniform number that sets the offset."""

    levels: Float[Array, " n"]
    directions: Float[Array, "n d"]
    offsets: Float[Array, " n"]


def independent_seeds(count: int, dimension: int, key: PRNGKeyArray) -> Seeds:
    """Independent seeds."""
    level_key, direction_key, offset_key = jax.random.split(light_key(key), 3)
    if dimension == 2:
        turns = open_uniform(direction_key, (count, 1))
        directions = cos_turns(turns - jnp.array([[0, 0.25]]))
    else:
        directions = unit_rows(_normal(direction_key, (count, dimension)))
    return Seeds(open_uniform(level_key, (count,)), directions, open_uniform(offset_key, (count,)))


def sobol_seeds(count: int, dimension: int, key: PRNGKeyArray, mirrored: bool = True) -> Seeds:
    """Seeds from scrambled Sobol points. Each alone has the law of an independent one.

    Where a direction and its opposite give the same neuron, `mirrored=False` spends the points of
    up to three dimensions on half of the sphere.
    """
    if dimension > 3:
        cube = sobol_points(count, dimension + 2, key)
        return Seeds(cube[:, 0], sphere_from_cube(cube[:, 2:], dimension), cube[:, 1])
    if dimension == 1:
        cube = sobol_points(count, 3, key)
        return Seeds(cube[:, 0], jnp.where(mirrored & (cube[:, 2:] < 0.5), -1.0, 1.0), cube[:, 1])
    cube = sobol_points(count, dimension + 1, key)
    angles = cube[:, 1:-1].at[:, 0].multiply(1 if mirrored else 0.5)
    return Seeds(cube[:, 0], sphere_from_cube(angles, dimension), cube[:, -1])


def orthogonal_seeds(count: int, dimension: int, key: PRNGKeyArray) -> Seeds:
    """Independent seeds, except that each run of d directions is orthogonal (Yu et al., 2016)."""
    size = min(count, dimension)
    shape = (-(-count // size), dimension, size)
    frames, triangles = jnp.linalg.qr(_normal(jax.random.fold_in(light_key(key), 1), shape))
    frames *= jnp.sign(jnp.diagonal(triangles, axis1=1, axis2=2))[:, None, :]
    directions = frames.swapaxes(1, 2).reshape(-1, dimension)[:count]
    return independent_seeds(count, dimension, key)._replace(directions=directions)


def open_uniform(key: PRNGKeyArray, shape: tuple[int, ...], dtype: Any = None) -> Array:
    """Uniform numbers that are never 0 or 1, from one word each."""
    dtype = float_dtype() if dtype is None else dtype
    kept = min(31, jnp.finfo(dtype).nmant)
    words = jax.random.bits(key, shape, jnp.uint32) >> (32 - kept)
    return (words.astype(jnp.int32).astype(dtype) + 0.5) * 2.0**-kept


def _normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    # Single precision is several times faster, and it would take 1e14 draws to tell.
    return (2**0.5 * lax.erf_inv(2 * open_uniform(key, shape, jnp.float32) - 1)).astype(float)


def choose(masses: Float[Array, " parts"], levels: Float[Array, " n"]) -> tuple[Array, ...]:
    """A part for each level, in proportion to `masses`; its chance; and the level within it."""
    masses = lax.stop_gradient(masses)
    ends = jnp.cumsum(masses)
    total = jnp.where(ends[-1] > 0, ends[-1], 1)
    method = "compare_all" if len(masses) <= 16 else "scan"
    parts = jnp.searchsorted(ends[:-1], levels * ends[-1], method=method)
    chances = jnp.where(masses > 0, masses / total, 1)[parts]
    within = 1 - (ends[parts] / total - levels) / chances
    margin = jnp.finfo(levels.dtype).eps
    return parts, chances, jnp.clip(within, margin, 1 - margin)
