"""Which ridge directions to try in a round."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxnn.core.linear_algebra import unit_rows

# In turn: random, an axis or a diagonal of two, an earlier winner, and a winner turned a little.
RANDOM, LATTICE, WINNER, TURNED = range(4)
PATTERN = (RANDOM, TURNED, LATTICE, RANDOM, WINNER, TURNED, RANDOM, LATTICE)
SMALLEST_TURN = 0.01


def trial_directions(
    count: int, winners: Float[Array, "capacity d"], used: Int[Array, ""], key: PRNGKeyArray
) -> Float[Array, "count d"]:
    """A mix of unit vectors, given the first `used` rows of `winners`."""
    dimension = winners.shape[1]
    if dimension == 1:
        return jnp.asarray(np.resize([1, -1], (count, 1)), winners.dtype)
    uniform = jax.random.uniform(key, (count, dimension + 6), winners.dtype, minval=1e-6)
    random = unit_rows(jax.lax.erf_inv(2 * uniform[:, 6:].astype(jnp.float32) - 1))
    random = random.astype(winners.dtype)
    choice = [uniform[:, column, None] for column in range(6)]

    axes = jnp.arange(dimension)[None, :]
    first, second = (jnp.floor(choice[i] * dimension) == axes for i in (0, 1))
    lattice = jnp.where(first, 1, jnp.where(second, jnp.floor(3 * choice[2]) - 1, 0))

    winner = jnp.where(used > 0, winners[(choice[3][:, 0] * used).astype(int)], random)
    turned = winner + 0.6 * SMALLEST_TURN ** choice[4] * random

    source = np.resize(PATTERN, (count, 1))
    mixed = jnp.where(source == TURNED, turned, jnp.where(source == WINNER, winner, lattice))
    return unit_rows(jnp.where(source == RANDOM, random, mixed) * jnp.sign(choice[5] - 0.5))
