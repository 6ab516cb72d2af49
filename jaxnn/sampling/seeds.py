"""The random numbers behind each neuron: independent, quasi-random or in orthogonal blocks."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.polynomial import chebyshev

from jaxnn.core.checks import float_dtype
from jaxnn.core.compilation import separately
from jaxnn.core.keys import light_key
from jaxnn.core.linear_algebra import matmul
from jaxnn.core.trigonometry import horner
from jaxnn.domains.ball import sphere_from_cube
from jaxnn.domains.sobol import sobol_points

# Up to this dimension a sum over columns fuses with its neighbours, where a reduction would not.
FUSED_COLUMNS = 16


class Seeds(NamedTuple):
    """For each neuron, a uniform level that sets the size of its frequency, a uniform unit vector
    that sets the direction, and a uniform number that sets the offset.

    Independent seeds can also give standard normal vectors, to use in place of level and direction.
    """

    levels: Float[Array, " n"]
    directions: Float[Array, "n d"]
    offsets: Float[Array, " n"]
    normals: Callable[[], Float[Array, " n*d"]] | None = None


def independent_seeds(count: int, dimension: int, key: PRNGKeyArray) -> Seeds:
    """Independent seeds."""
    keys = separately(lambda: jax.random.split(light_key(key), 3))
    normals = functools.partial(_normal, keys[0], (count * dimension,))
    if dimension == 1:
        directions = jnp.where(open_uniform(keys[0], (count, 1)) < 0.5, -1.0, 1.0)
    else:
        stored = separately(normals).reshape(count, dimension)
        shrink = lax.rsqrt(row_products(stored, stored, float))
        directions = stored.astype(float) * shrink[:, None]
    levels, offsets = (open_uniform(key, (count,)) for key in keys[1:])
    return Seeds(levels, directions, offsets, normals)


def row_products(left: Float[Array, "n d"], right: Array, dtype: Any = None) -> Float[Array, " n"]:
    """The dot product of each row with a vector, or with the same row of `right`."""
    dtype = left.dtype if dtype is None else dtype
    if left.shape[1] <= FUSED_COLUMNS:
        pairs = ((left[:, axis], right[..., axis]) for axis in range(left.shape[1]))
        return functools.reduce(jnp.add, (a.astype(dtype) * b.astype(dtype) for a, b in pairs))
    return (matmul(left, right) if right.ndim == 1 else jnp.sum(left * right, axis=1)).astype(dtype)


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
    normals = _normal(jax.random.fold_in(light_key(key), 1), shape)
    frames, triangles = jnp.linalg.qr(normals.astype(float))
    frames *= jnp.sign(jnp.diagonal(triangles, axis1=1, axis2=2))[:, None, :]
    directions = frames.swapaxes(1, 2).reshape(-1, dimension)[:count]
    return independent_seeds(count, dimension, key)._replace(directions=directions, normals=None)


def open_uniform(key: PRNGKeyArray, shape: tuple[int, ...], dtype: Any = None) -> Array:
    """Uniform numbers that are never 0 or 1, from one word each."""
    dtype = float_dtype() if dtype is None else dtype
    kept = min(31, jnp.finfo(dtype).nmant)
    words = jax.random.bits(key, shape, jnp.uint32) >> (32 - kept)
    return (words.astype(jnp.int32).astype(dtype) + 0.5) * 2.0**-kept


def _normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    """Standard normal numbers to six digits, which it would take 1e12 draws to tell from exact.

    They are polynomials in float32, since only these compile to one vectorised pass.
    """
    x = 2 * open_uniform(key, (math.prod(shape),), jnp.float32) - 1
    word = lax.bitcast_convert_type((1 - x) * (1 + x), jnp.int32)
    mantissa = lax.bitcast_convert_type((word & 0x7FFFFF) | 0x40000000, jnp.float32)
    logarithm, quantile = _normal_series()
    log = ((word >> 23) - 128).astype(jnp.float32) + horner(logarithm, mantissa - 3)
    return (x * horner(quantile, log * (1 / 11) + 1)).reshape(shape)


@functools.cache
def _normal_series() -> tuple[list[float], list[float]]:
    """log2(3 + t), and ndtri((1 + x) / 2) / x in t = 1 + log2(1 - x^2) / 11, for |t| <= 1."""
    from scipy.special import erfinv  # Slow to import.

    def quantile(t: np.ndarray) -> np.ndarray:
        x = np.sqrt(1 - 2 ** (11 * (t - 1)))
        return 2**0.5 * erfinv(x) / x

    fitted = lambda f, degree: chebyshev.cheb2poly(chebyshev.chebinterpolate(f, degree)).tolist()
    return fitted(lambda t: np.log2(3 + t), 7), fitted(quantile, 13)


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
