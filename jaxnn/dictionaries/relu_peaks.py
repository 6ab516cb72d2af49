"""The ReLU^k atoms of largest plain correlation, over the whole range of offsets.

An orthogonal run never wants an atom whose kink misses the domain. Under a budget those are the
cheapest way to a polynomial, so they are searched as closely as the rest.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.linear_algebra import matmul
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.directions import trial_directions
from jaxnn.dictionaries.placement import enclosing_ball
from jaxnn.dictionaries.sweep import peaks, sweep
from jaxnn.dictionaries.terms import Residual

FAR_OFFSETS = 16
SMALLEST_NUDGE = 1e-3


def relu_peaks(
    dictionary: Dictionary,
    k: int,
    offsets: tuple[float, float],
    residual: Residual,
    chosen: Combination,
    count: int,
    key: PRNGKeyArray,
) -> Float[Array, "count d+1"]:
    """The highest peaks along trial directions, and small changes to the chosen atoms."""
    dimension, dtype = chosen.atoms.shape[1] - 1, chosen.atoms.dtype
    few, keys = count // 6, jax.random.split(key, 3)
    searched, each, bins = (2, count, 16 * len(chosen.atoms)) if dimension == 1 else (count, 2, 512)
    directions = trial_directions(searched, chosen.atoms[:, :-1], chosen.count, keys[0])
    center, radius = enclosing_ball(residual)
    residual = tuple(t.in_coordinates(center, jnp.full_like(center, radius)) for t in residual)
    kinks, near = sweep(k, directions, residual, max(bins, count), keys[1])
    shift = matmul(directions, center)[:, None]

    # Past the domain the correlation is a polynomial in the offset, which k + 1 values fix.
    nodes = 1 + np.arange(k + 1, dtype=dtype)
    probes = jnp.column_stack([jnp.repeat(directions, k + 1, axis=0), np.tile(nodes, searched)])
    values = dictionary.correlate(probes, residual).sum(axis=1).reshape(searched, k + 1)
    powers = matmul(values, jnp.asarray(np.linalg.inv(np.vander(nodes)).T, dtype))
    share = np.linspace(1, 0, FAR_OFFSETS, endpoint=False, dtype=dtype)[None, :]
    beyond = share * (offsets[1] + shift) / radius - (1 - share) * kinks[:, :1]
    far = jnp.where(beyond >= -kinks[:, :1], jax.vmap(jnp.polyval)(powers, beyond), 0)

    tried = radius * jnp.hstack([beyond, -kinks]) - shift
    slack = 1e-5 * (offsets[1] - offsets[0] + radius)
    allowed = (offsets[0] - slack <= tried) & (tried <= offsets[1] + slack)
    heights = jnp.where(allowed, jnp.hstack([far, near]), 0)
    rows, columns = peaks(heights, each, count - few, 0)
    highest = jnp.column_stack([directions[rows], tried[rows, columns]])

    uniform = jax.random.uniform(keys[2], (few, dimension + 3), dtype)
    parents = chosen.atoms[(uniform[:, 0] * chosen.count).astype(int)]
    nudged = parents + 0.2 * SMALLEST_NUDGE ** uniform[:, 1:2] * (2 * uniform[:, 2:] - 1)
    return lax.optimization_barrier(dictionary.normalised(jnp.concatenate([highest, nudged])))
