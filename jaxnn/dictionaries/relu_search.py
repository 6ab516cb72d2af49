"""Finding ReLU^k atoms that correlate with a residual: sweep directions, then climb."""

import functools
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.sums import largest_across_devices
from jaxnn.dictionaries.ascent import ascend
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.directions import trial_directions
from jaxnn.dictionaries.sweep import peaks, sweep
from jaxnn.dictionaries.terms import Residual

K = lambda n, v: type(v)(os.environ.get(n, v))


def propose_relu(
    dictionary: Dictionary,
    k: int,
    residual: Residual,
    chosen: Combination,
    count: int,
    key: PRNGKeyArray,
) -> Float[Array, "count d+1"]:
    """`count` rows (w, b) for a dictionary of ReLU^k ridges with unit directions."""
    capacity, dimension = len(chosen.atoms), chosen.atoms.shape[1] - 1
    dtype = chosen.atoms.dtype
    each = {1: -(-count // 2), 2: K("E2", 4)}.get(dimension, K("E3", 1))
    searched = -(-count // each) * (K("OV", 1) if dimension > 1 else 1)
    bins = {1: 16 * capacity, 2: K("B2", 256)}.get(dimension, 64)
    direction_key, sweep_key = jax.random.split(key)
    directions = trial_directions(searched, chosen.atoms[:, :-1], chosen.count, direction_key)
    residual = for_search(residual, jnp.float32 if dimension > 2 else dtype)
    rough = lax.optimization_barrier(directions.astype(residual[0].points.dtype))
    kinks, correlations = sweep(k, rough, residual, max(bins, count), sweep_key)
    rows, columns = peaks(correlations, each, count, K("AL", 0.0) * (k + 0.5))
    atoms = jnp.column_stack([directions[rows], -kinks[rows, columns].astype(dtype)])
    if dimension > 2 and k > max(term.order for term in residual):
        metric = jnp.asarray([1] * dimension + [K("OM", 0.3) / dimension**0.5], jnp.float32)
        moved = np.flatnonzero(np.arange(count) % 4 < K("MV", 2))
        better = ascend(dictionary, atoms[moved].astype(jnp.float32), residual, K("GS", 8), metric)
        atoms = atoms.at[moved].set(better.astype(dtype))
    return lax.optimization_barrier(dictionary.normalised(atoms))


def for_search(residual: Residual, dtype: Any) -> Residual:
    """The residual at unit size and in `dtype`. A search only ranks atoms, so float32 can do."""
    sizes = [jnp.abs(term.weights[:, None] * term.values).max() for term in residual]
    largest = largest_across_devices(functools.reduce(jnp.maximum, sizes))
    largest = jnp.where(largest > 0, largest, 1)
    scaled = tuple(term.with_values(term.values / largest) for term in residual)
    return jax.tree.map(lambda leaf: leaf.astype(dtype), scaled)
