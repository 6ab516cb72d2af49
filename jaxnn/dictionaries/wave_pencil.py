"""Telling close plane waves apart by linear algebra, as Roy and Kailath's ESPRIT does.

If f is a sum of n waves, the matrix f(x_p + y_q) has rank 2n, and on its range each partial
derivative has the eigenvalues +-i w. The data are scattered, so an accurate wide fit stands for f.
"""

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from jaxnn.core.checks import epsilon
from jaxnn.core.linear_algebra import diagonal, matmul, padded_to, project
from jaxnn.dictionaries.placement import bounding_box
from jaxnn.dictionaries.terms import Term
from jaxnn.dictionaries.wave_search import wave_pairs

POINTS_PER_WAVE, MOST_WAVES = 3, 320
PENCIL_POINTS = 128
# Singular values count as waves when they are this many times the noise.
ABOVE_NOISE = 8


def pencil_frequencies(
    terms: tuple[Term, ...], near: Float[Array, "slots d"], count: Int[Array, ""], most: Array
) -> tuple[Float[Array, "slots d"], Int[Array, ""]]:
    """At most `most` frequencies in the one output of `terms`, and their number.

    They must lie within about a period across the domain of the first `count` rows of `near`.
    """
    (slots, dimension), half = near.shape, bounding_box(terms)[1]
    frequencies, amplitudes = _wide_fit(terms, near, count, jnp.where(half > 0, half, jnp.inf))
    # Sums of these are midpoints of the data, where the fit is good.
    points = jnp.resize(terms[0].points, (2, PENCIL_POINTS, dimension))
    left, right = (jnp.exp(0.5j * project(part, frequencies)) for part in points)
    factors = jnp.vstack([jnp.ones(len(frequencies)), 1j * frequencies.T]) * amplitudes[None, :]
    matrices = matmul(left[None] * factors[:, None, :], right.T[None]).real

    u, sizes, vt = jnp.linalg.svd(matrices[0])
    u, vt, kept = u[:, : 2 * slots], vt[: 2 * slots], sizes[: 2 * slots]
    kept = jnp.where(kept > ABOVE_NOISE * sizes[2 * most], kept, jnp.inf)
    slopes = matmul(matmul(u.T[None], matrices[1:]), vt.T[None]) / kept[None, :, None]
    slopes = jnp.where(jnp.isfinite(kept)[None, None, :], slopes, 0)
    # The derivatives commute, so the eigenvectors of one mix of them serve for all.
    values, vectors = jnp.linalg.eig(jnp.tensordot(0.618 ** np.arange(dimension), slopes, 1))
    on_axes = (jnp.linalg.solve(vectors, matmul(slope + 0j, vectors)) for slope in slopes)
    found = jnp.stack([diagonal(matrix).imag for matrix in on_axes], axis=1)
    number = (jnp.isfinite(kept).sum(dtype=count.dtype) + 1) // 2
    return jnp.nan_to_num(found[jnp.argsort(-values.imag)[:slots]]), number


def _wide_fit(
    terms: tuple[Term, ...], near: Array, count: Array, half: Array
) -> tuple[Array, Array]:
    """Frequencies scattered around `near`, and the complex amplitudes that fit with them."""
    roots = jnp.concatenate([jnp.sqrt(term.weights) for term in terms])
    number = min(len(roots) // POINTS_PER_WAVE + 1, MOST_WAVES)
    scatter = np.random.default_rng(0).normal(size=(number, near.shape[1])) / half[None, :]
    index = jnp.arange(number)
    frequencies = near[index % jnp.maximum(count, 1)] + jnp.where(
        index[:, None] < count, 0, scatter
    )
    columns = roots[:, None] * wave_pairs(frequencies, terms)
    damping = 4 * epsilon(roots.dtype) * jnp.linalg.norm(columns) * jnp.eye(2 * number)
    target = roots * jnp.concatenate([term.values[:, 0] for term in terms])
    cosines, sines = least_squares(jnp.vstack([columns, damping]), target).reshape(2, -1)
    return frequencies, cosines - 1j * sines


def least_squares(matrix: Float[Array, "N n"], target: Array) -> Float[Array, " n"]:
    """By a QR factor alone, several times faster than an SVD. A short `target` ends in zeros."""
    factor = jnp.linalg.qr(jnp.column_stack([matrix, padded_to(target, len(matrix))]), "r")
    return solve_triangular(factor[:-1, :-1], factor[:-1, -1])
