"""Finding atoms that depend smoothly on their parameters: draw many, keep the best, and climb."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.linear_algebra import row_lengths, unit_rows
from jaxnn.core.sums import largest_across_devices
from jaxnn.dictionaries.ascent import ascend, for_search
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.directions import trial_directions
from jaxnn.dictionaries.terms import Residual

DRAWS_PER_CANDIDATE = 2
CLIMBING_STEPS = 8
# Caps on the root mean square of w.z over the points. The first suits analytic functions.
RIDGE_SCALES = (0.45, 1.1, float("inf"))


def best_of(dictionary: Dictionary, atoms: Array, residual: Residual, count: int) -> Array:
    """The `count` atoms that correlate most with the residual."""
    rough = for_search(residual, jnp.float32)
    strength = jnp.sum(dictionary.correlate(atoms.astype(jnp.float32), rough) ** 2, axis=1)
    return atoms[lax.top_k(jnp.nan_to_num(strength), count)[1]]


def propose_by_ascent(
    dictionary: Dictionary, residual: Residual, count: int, key: PRNGKeyArray
) -> Float[Array, "count p"]:
    """The search for a dictionary that only has `evaluate` and `sample`.

    Most candidates stay random: late in an orthogonal run the atoms that remove most error lie
    close to the span, and have a small correlation.
    """
    dimension, few = residual[0].points.shape[1], count // 4
    pool = dictionary.normalised(dictionary.sample(DRAWS_PER_CANDIDATE * count, dimension, key))
    starts = best_of(dictionary, pool[count:], residual, few)
    steps = 0.3 * pool.std(axis=0)
    climbed = ascend(dictionary, starts, for_search(residual, pool.dtype), CLIMBING_STEPS, steps)
    return jnp.concatenate([climbed, pool[: count - few]])


def random_ridges(
    count: int, dimension: int, max_weight: Any, key: PRNGKeyArray
) -> Float[Array, "count d+1"]:
    """Ridges of every steepness, centred on planes that cut the unit ball."""
    direction_key, key = jax.random.split(key)
    directions = unit_rows(jax.random.normal(direction_key, (count, dimension)))
    uniform = jax.random.uniform(key, (count, 2))
    lowest = jnp.minimum(0.5, max_weight / 4)
    lengths = lowest * (max_weight / lowest) ** (uniform[:, :1] ** 2)
    return _ridges(directions, lengths, min(1, (2 / dimension) ** 0.5), uniform[:, 1:])


def _ridges(directions: Array, lengths: Array, reach: Any, uniform: Array) -> Array:
    return jnp.column_stack([lengths * directions, (2 * uniform - 1) * (reach * lengths + 0.5)])


def propose_ridges(
    dictionary: Dictionary,
    max_weight: float,
    scale: Array | None,
    residual: Residual,
    chosen: Combination,
    count: int,
    key: PRNGKeyArray,
) -> Float[Array, "count d+1"]:
    """Climbers, variations on the chosen ridges, and random ones, none steeper than `scale`."""
    dimension, dtype = chosen.atoms.shape[1] - 1, chosen.atoms.dtype
    few, keys = max(count // 8, 1), jax.random.split(key, 4)
    uniform = jax.random.uniform(keys[0], (count, 4), dtype)
    noise = jax.random.normal(keys[1], (count, dimension + 1), jnp.float32).astype(dtype)
    spread = jnp.sqrt(largest_across_devices(jnp.mean(residual[0].points ** 2)))
    cap = jnp.minimum((jnp.inf if scale is None else scale) / spread, max_weight)

    pool = random_ridges(DRAWS_PER_CANDIDATE * count, dimension, cap, keys[2])
    pool = dictionary.normalised(pool)
    climbed = climb_ridges(dictionary, best_of(dictionary, pool, residual, few), residual)
    # Correlation favours steep ridges, so a climber's plane is also tried with gentler slopes.
    steepness = jnp.maximum(2 * spread * row_lengths(climbed[:, :-1]), 2)
    flattened = climbed * steepness ** -uniform[:few, :1]

    directions = trial_directions(count, unit_rows(chosen.atoms[:, :-1]), chosen.count, keys[3])
    lengths = jnp.minimum(cap, 2 * RIDGE_SCALES[1] / spread) * 0.4 ** uniform[:, 1:2]
    fresh = _ridges(directions, lengths, 2.4 * spread, uniform[:, 2:3])

    parents = chosen.atoms[(uniform[:, 3] * chosen.count).astype(int)]
    size = jnp.maximum(row_lengths(parents[:, :-1]), 1)
    distance = 0.7 * 0.1 ** uniform[:, 1:2] / (dimension + 1) ** 0.5
    varied = parents * 2 ** (uniform[:, 2:3] - 0.5) + size * distance * noise

    rest = count - 3 * few
    atoms = jnp.concatenate(
        [climbed, flattened, pool[:few], varied[: rest // 2], fresh[rest // 2 : rest]]
    )
    atoms = atoms * (cap / jnp.maximum(row_lengths(atoms[:, :-1]), cap))
    return lax.optimization_barrier(dictionary.normalised(atoms))


class _Relative(eqx.Module):
    """A dictionary seen through parameters divided by `sizes`, which gives each atom its step."""

    dictionary: Dictionary
    sizes: Float[Array, "n 1"]

    def normalised(self, atoms: Array) -> Array:
        return self.dictionary.normalised(atoms * self.sizes) / self.sizes

    def correlate(self, atoms: Array, residual: Residual) -> Array:
        return self.dictionary.correlate(atoms * self.sizes, residual)


def climb_ridges(dictionary: Dictionary, atoms: Array, residual: Residual) -> Array:
    """Ridges moved uphill on their correlation, by steps in proportion to their weights."""
    rough = atoms.astype(jnp.float32)
    relative: Any = _Relative(dictionary, jnp.maximum(row_lengths(rough[:, :-1]), 1))
    steps = jnp.full(atoms.shape[1], min(0.25 * (atoms.shape[1] - 1) ** 0.5, 1), jnp.float32)
    residual = for_search(residual, jnp.float32)
    climbed = ascend(relative, rough / relative.sizes, residual, CLIMBING_STEPS, steps)
    return dictionary.normalised((climbed * relative.sizes).astype(atoms.dtype))
