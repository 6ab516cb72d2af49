"""Scrambled Sobol points from a JAX key, which may be traced."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import float_dtype

# Even multipliers for the Laine-Karras hash, from Burley, "Practical Hash-based Owen Scrambling".
HASH_MULTIPLIERS = (0x6C50B47C, 0xB82F1E52, 0xC7AFE638, 0x8D22F6E6)


@functools.partial(jax.jit, static_argnames=("count", "dimension"))
def sobol_points(count: int, dimension: int, key: PRNGKeyArray) -> Float[Array, "count dimension"]:
    """The first `count` points of an Owen-scrambled Sobol sequence in the open unit cube.

    With one key, a shorter sequence is the start of a longer one.
    """
    index = jnp.arange(count, dtype=jnp.uint32)[:, None]
    digits = jnp.zeros((count, dimension), jnp.uint32)
    for bit, direction in enumerate(_reversed_directions(dimension, (count - 1).bit_length())):
        digits ^= ((index >> bit) & 1) * direction[None, :]
    # A sum or product changes each bit by lower ones only: in reversed order, Owen's scrambling.
    seeds = jax.random.bits(key, (2, 1, dimension), jnp.uint32)
    digits = (digits + seeds[0]) * (seeds[1] | 1)
    for multiplier in HASH_MULTIPLIERS:
        digits ^= digits * np.uint32(multiplier)
    kept = min(32, jnp.finfo(float_dtype()).nmant)
    return ((_reverse_bits(digits) >> (32 - kept)).astype(float_dtype()) + 0.5) * 2.0**-kept


@functools.cache
def _reversed_directions(dimension: int, bits: int) -> np.ndarray:
    """SciPy's first direction numbers, (bits, dimension), with their digits in reverse order."""
    from scipy.stats import qmc  # Slow to import.

    sequence = qmc.Sobol(dimension, scramble=False, bits=32)
    sequence.random(1)
    directions = np.zeros((bits, dimension), np.uint32)
    for bit in range(bits):
        # In Gray-code order, point 2^(bit + 1) - 1 is direction number `bit`.
        sequence.fast_forward(2 ** (bit + 1) - 1 - sequence.num_generated)
        directions[bit] = sequence.random(1)[0] * 2.0**32
    return _reverse_bits(directions)


def _reverse_bits(words: Any) -> Any:
    for shift, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF)):
        words = ((words >> shift) & np.uint32(mask)) | ((words & np.uint32(mask)) << shift)
    return (words >> 16) | (words << 16)
