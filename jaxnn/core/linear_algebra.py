"""The few dense operations that the engine's accuracy rests on."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxnn.core.backend import on_cpu, shapes
from jaxnn.core.checks import epsilon
from jaxnn.core.sums import across_devices

FEW_POINTS = 8
# Up to here a sum of broadcasts fuses with what follows, and beats a matrix product.
FUSED_DIMENSION = 4


def matmul(left: Array, right: Array) -> Array:
    """A product at full precision, so that accelerators do not round it to TF32 or bfloat16."""
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


def tall_product(left: Array, right: Array) -> Array:
    """left' right, as a sum over batches of rows, since one small result keeps few cores busy."""
    room = max(shapes().partial_products // max(left.shape[1] * right.shape[1], 1), 1)
    batches = math.gcd(len(left), shapes().product_batches, 1 << room.bit_length() - 1)
    # A CPU multiplies up to twice as fast when the transpose is stored rather than implied.
    stored = lax.optimization_barrier if on_cpu() else lambda array: array
    if batches == 1:
        return stored(matmul(stored(left.T), right))
    left, right = (m.reshape(batches, len(m) // batches, m.shape[1]) for m in (left, right))
    return matmul(stored(left.swapaxes(1, 2)), right).sum(axis=0)


def panel_products(rows: Float[Array, "n N"]) -> Float[Array, "pairs height height"]:
    """The blocks of rows rows' on and above its diagonal, which `symmetric_matrix` joins."""
    panels = _panels(len(rows))
    if panels == 1 and not on_cpu():
        return tall_product(rows.T, rows.T)[None]
    if panels == 1:
        rows = lax.optimization_barrier(rows)
        return matmul(rows, rows.T)[None]
    height = -(-len(rows) // panels)
    stacked = padded_to(rows, panels * height).reshape(panels, height, -1)
    product = lambda pair: matmul(stacked[pair[0]], stacked[pair[1]].T)
    return lax.map(product, np.triu_indices(panels))


def symmetric_matrix(products: Array, size: int) -> Float[Array, "size size"]:
    """The matrix of that size from its `panel_products`, or from a sum of them."""
    panels, height = _panels(size), products.shape[1]
    if panels == 1:
        return products[0]
    upper = jnp.zeros((panels, panels, height, height), products.dtype)
    upper = upper.at[np.triu_indices(panels)].set(products)
    upper = jnp.triu(upper.swapaxes(1, 2).reshape(panels * height, -1)[:size, :size])
    return upper + jnp.triu(upper, 1).T


def _panels(size: int) -> int:
    return max(-(-size // shapes().symmetric_panel), 1)


def inner(left: Float[Array, "rows a"], right: Float[Array, "rows b"]) -> Float[Array, "a b"]:
    """The inner products of two sets of columns whose rows may be split over devices."""
    return across_devices(tall_product(left, right))


def project(points: Float[Array, "N d"], weights: Float[Array, "n d"]) -> Float[Array, "N n"]:
    """The products of every point with every weight vector."""
    dimension = points.shape[1]
    if not 0 < dimension <= FUSED_DIMENSION:
        # Repacking the weights would cost more than their product with a few points.
        few = len(points) <= FEW_POINTS
        return matmul(weights, points.T).T if few else matmul(points, weights.T)
    terms = [points[:, axis, None] * weights[None, :, axis] for axis in range(dimension)]
    return sum(terms[1:], terms[0])


def diagonal(matrix: Float[Array, "n n"]) -> Float[Array, " n"]:
    """The diagonal as a strided slice, which fuses where `jnp.diagonal` compiles a gather."""
    return lax.slice(matrix.ravel(), (0,), (matrix.size,), (len(matrix) + 1,))


def safe_sqrt(squares: Array) -> Array:
    """The square root, with a gradient of zero at zero."""
    return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares)))


def row_lengths(vectors: Array) -> Float[Array, "n 1"]:
    """The length of each row, with a finite gradient at zero."""
    return safe_sqrt(jnp.sum(vectors**2, axis=1, keepdims=True))


def unit_rows(vectors: Array) -> Array:
    """Vectors along the last axis scaled to length one; zero stays zero."""
    squared = jnp.sum(vectors**2, axis=-1, keepdims=True)
    return vectors * lax.rsqrt(jnp.where(squared > 0, squared, 1))


def stable_cholesky(gram: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """An upper factor R with R'R = gram + s diag(gram), for the least s that rounding allows.

    A zero row and column, which is how a spare slot looks, gets a unit diagonal.
    """
    lengths = jnp.sqrt(jnp.where(diagonal(gram) > 0, diagonal(gram), 1))
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    cosines = jnp.where(identity > 0, 1, gram / jnp.outer(lengths, lengths))

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        shift = state[0]
        return 16 * shift, lax.linalg.cholesky(cosines + shift * identity, symmetrize_input=False)

    def failed(state: tuple[Array, Array]) -> Array:
        shift, lower = state
        return jnp.isnan(lower[-1, -1]) & (shift < 16)

    first_shift = jnp.asarray(epsilon(gram.dtype) * len(gram) ** 0.5, gram.dtype)
    _, lower = lax.while_loop(failed, attempt, (first_shift, jnp.full_like(gram, jnp.nan)))
    return lower.T * lengths[None, :]


def triangular_inverse(upper: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """The inverse of an upper triangle: a product with it is much faster than a tall solve."""
    return solve_triangular(upper, jnp.eye(len(upper), dtype=upper.dtype))


def padded_to(array: jax.Array, *shape: int) -> jax.Array:
    """`array` with zeros appended along its first axes up to `shape`."""
    shape += array.shape[len(shape) :]
    return jnp.pad(array, [(0, new - old) for new, old in zip(shape, array.shape, strict=True)])
