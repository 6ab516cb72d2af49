"""Scrambled Sobol points from a JAX key, which may be traced."""

import functools
from importlib import resources

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import float_dtype
from jaxnn.core.compilation import separately
from jaxnn.core.keys import light_key

# Even multipliers for the Laine-Karras hash, from Burley, "Practical Hash-based Owen Scrambling".
HASH_MULTIPLIERS = (0x6C50B47C, 0xB82F1E52, 0xC7AFE638, 0x8D22F6E6)


@functools.partial(jax.jit, static_argnames=("count", "dimension"))
def sobol_points(count: int, dimension: int, key: PRNGKeyArray) -> Float[Array, "count dimension"]:
    """The first `count` points of an Owen-scrambled Sobol sequence in the open unit cube.

    With one key, a shorter sequence is the start of a longer one.
    """
    table, bits = reversed_directions(), (count - 1).bit_length()
    if bits > table.shape[0] or dimension > table.shape[1]:
        raise ValueError(
            f"Sobol rules have at most 2^{table.shape[0]} points and {table.shape[1]} dimensions, "
            f"got {count} and {dimension}"
        )
    # A point is the XOR of one direction for each set bit of its index: two half tables suffice.
    low, high = (_all_sums(part) for part in np.split(table[:bits, :dimension], [bits // 2]))
    high = high[: -(-count // len(low))]
    seeds = jax.random.bits(light_key(key), (2, dimension, 1, 1), jnp.uint32)

    def scrambled() -> Array:
        """A sum or product changes each bit by lower ones only: reversed, Owen's scrambling."""
        digits = jnp.asarray(high.T)[:, :, None] ^ jnp.asarray(low.T)[:, None, :]
        digits = (digits + seeds[0]) * (seeds[1] | 1)
        for multiplier in HASH_MULTIPLIERS:
            digits ^= digits * np.uint32(multiplier)
        return reverse_bits(digits)

    # The hash vectorises along the points, and not along the few axes.
    digits = separately(scrambled).reshape(dimension, -1)[:, :count].T
    kept = min(32, jnp.finfo(float_dtype()).nmant)
    return ((digits >> (32 - kept)).astype(float_dtype()) + 0.5) * 2.0**-kept


@functools.cache
def reversed_directions() -> np.ndarray:
    """Joe and Kuo's direction numbers, (bits, dimensions), with their digits in reverse order.

    They are SciPy's, and a test checks that. Importing `scipy.stats` takes longer than most fits.
    """
    with (resources.files("jaxnn.domains") / "sobol_directions.npz").open("rb") as file:
        return np.load(file)["reversed"]


def reverse_bits(words: Array) -> Array:
    """Each uint32 word with its bits in the opposite order."""
    for shift, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF)):
        words = ((words >> shift) & np.uint32(mask)) | ((words & np.uint32(mask)) << shift)
    return (words >> 16) | (words << 16)


def _all_sums(directions: np.ndarray) -> np.ndarray:
    sums = np.zeros((1, directions.shape[1]), np.uint32)
    for direction in directions:
        sums = np.concatenate([sums, sums ^ direction])
    return sums
