"""Keys whose random numbers come from a short integer hash.

JAX's default generator compiles to a dozen kernels at each use, which was a quarter of the
engine's compile time. Search directions and scrambling seeds do not need its strength.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl
from jaxtyping import Array, PRNGKeyArray

# The multipliers of MurmurHash3's finaliser, and 2^32 over the golden ratio.
MULTIPLIERS, GOLDEN = (np.uint32(0x85EBCA6B), np.uint32(0xC2B2AE35)), np.uint32(0x9E3779B9)


def mixed(words: Array) -> Array:
    """A bijection of uint32 words in which every input bit moves every output bit."""
    words = (words ^ (words >> 16)) * MULTIPLIERS[0]
    words = (words ^ (words >> 13)) * MULTIPLIERS[1]
    return words ^ (words >> 16)


def _fold_in(state: Array, data: Any) -> Array:
    return mixed(state * GOLDEN + mixed(jnp.asarray(data, jnp.uint32) + GOLDEN))


def _words(state: Array, shape: Any, stream: int) -> Array:
    counters = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    return mixed(mixed(counters + state[0]) ^ (state[0] + np.uint32(stream)) * GOLDEN)


def _random_bits(state: Array, width: int, shape: Any) -> Array:
    low = _words(state, shape, 1).astype(f"uint{width}")
    return low | (_words(state, shape, 2).astype(low.dtype) << 32) if width == 64 else low


HASH = define_prng_impl(
    key_shape=(1,),
    seed=lambda seed: mixed(jnp.asarray(seed, jnp.uint32)[None]),
    split=lambda state, shape: _words(state, shape, 3)[..., None],
    random_bits=_random_bits,
    fold_in=_fold_in,
    name="jaxnn_hash",
    tag="hash",
)


def light_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """A key of the hash generator, determined by `key`."""
    state = jnp.zeros(1, jnp.uint32)
    for word in jax.random.key_data(key):
        state = _fold_in(state, word)
    return jax.random.wrap_key_data(state, impl=HASH)
