"""Shuffled mini-batches that need no stored order.

Epochs follow one another without a break, so a batch may hold the end of one and the start of the
next. Every batch is full, and each epoch visits every example exactly once.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt32

from jaxnn.core.compilation import separately
from jaxnn.core.keys import GOLDEN, MULTIPLIERS, mixed

ROUNDS = 4


class Cursor(NamedTuple):
    """A place in the endless stream of examples."""

    epoch: UInt32[Array, ""]
    offset: UInt32[Array, ""]


def next_batch(cursor: Cursor, seed: Array, count: int, size: int) -> tuple[Array, Cursor]:
    """The rows, out of `count`, of the batch at `cursor`, and the cursor after it."""
    places = cursor.offset + jnp.arange(size, dtype=jnp.uint32)
    seeds, end = seed + (cursor.epoch + places // count) * GOLDEN, cursor.offset + size
    rows = separately(lambda: _shuffled(places % count, seeds, count))
    return rows, Cursor(cursor.epoch + end // count, end % count)


def _shuffled(places: Array, seeds: Array, count: int) -> Array:
    """A permutation of range(count) for each seed, in a few integer operations per place.

    A hash that is one-to-one on the largest power of two scrambles the low places. Reversing the
    range between rounds brings the high ones there, a riffle mixes the two halves, and a last
    rotation makes every place uniform.
    """
    bits = count.bit_length() - 1
    mask, half = np.uint32((1 << bits) - 1), bits // 2 + 1
    middle = (count + 1) // 2
    for round_ in range(ROUNDS):
        seeds = mixed(seeds + GOLDEN)
        low = ((places + seeds) * MULTIPLIERS[round_ % 2]) & mask
        low = ((low ^ (low >> half)) * ((seeds >> 8) | 1)) & mask
        places = (count - 1) - jnp.where(places <= mask, low ^ (low >> half), places)
        if round_ == 1:
            places = jnp.where(places < middle, 2 * places, 2 * (places - middle) + 1)
    return (places + mixed(seeds) % count) % count
