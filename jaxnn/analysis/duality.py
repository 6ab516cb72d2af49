"""The cheapest sum of atoms that the probes cannot tell from f, and its dual.

For any weights g, |f|_K1 >= |sum g_j f(x_j)| / sup |sum g_j h(x_j)|. The dual of the linear
program over a pool of atoms is such a g, and the atoms at which it overshoots join the pool.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from jaxnn.analysis.basis_pursuit import basis_pursuit
from jaxnn.analysis.probes import Probes
from jaxnn.core.checks import to_device
from jaxnn.core.compilation import engine_jit
from jaxnn.core.keys import light_key
from jaxnn.core.linear_algebra import row_lengths
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Term

# Stages use these shares of the probes: early ones are cheap, and their duals are smooth.
STAGES = (0.1, 0.25, 0.5, 1)
# An early stage ends with a witness within this share of the cost.
ROUGHLY = 0.06
# By dimension: the most rounds in a stage.
ROUNDS = {1: 16, 2: 4, 3: 8}
# By dimension: rounds end when the best witness is within this share of the cost.
CLOSED = {1: 0.002, 2: 0.015, 3: 0.03}
# The misfit may take this share of the cost, which keeps the dual from growing for little gain.
SMOOTHING, LARGEST_MISFIT = 0.005, 0.1
# Each parent is tried at this many nearby places, over this range of distances.
NUDGES, NEAREST = 4, 0.02
# A round has one parent, and one new atom, for this many in the pool.
POOL_PER_PARENT, POOL_PER_NEW = 16, 10
# Atoms at which the dual is this high may join the pool.
NEARLY = 0.97


class Witness(NamedTuple):
    """Weights g on the points, and the bound that they give if the search found the supremum."""

    estimate: float
    weights: np.ndarray


class Pursuit(NamedTuple):
    """Ever better witnesses, the pool with its readings, and the misfit that the pool supports."""

    witnesses: list[Witness]
    atoms: np.ndarray
    readings: np.ndarray
    misfit: float


def pursue(
    dictionary: Dictionary,
    probes: Probes,
    atoms: np.ndarray,
    capacity: int,
    rtol: float,
    key: PRNGKeyArray,
) -> Pursuit:
    """Add to the pool `atoms` round by round, up to `capacity` of them, for an f of size one."""
    target, rows, readings = probes.target, np.asarray(probes.rows), probes.read(dictionary, atoms)
    dimension, first = probes.term.points.shape[1], len(atoms)
    closed, radius = CLOSED[min(dimension, 3)], to_device(min(3 / len(rows) ** (1 / dimension), 1))
    random = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    sizes = [math.ceil(len(rows) * share) for share in STAGES]
    found, misfit, rounds = [Witness(0.0, rows[0])], rtol, 0
    while sizes:
        used, rounds = sizes[0], rounds + 1
        cheapest = basis_pursuit(readings[:used], target[:used], misfit, closed / 2)
        # Heavy atoms must be placed exactly, and irreplaceable ones mark a gap in the pool.
        merits = np.stack([np.abs(cheapest.coefficients), cheapest.leverage]) + np.finfo(float).tiny
        merits /= merits.sum(axis=1, keepdims=True)
        count = max(capacity // POOL_PER_PARENT, 64)
        parents = to_device(random.choice(atoms, count, p=merits.mean(axis=0)))
        g, seed = cheapest.dual @ rows[:used], np.array(random.integers(2**31))
        rule = probes.term.with_values(to_device(g[:, None]))
        tried, heights = jax.device_get(_search(dictionary, rule, parents, radius, seed))
        supremum = max(heights.max(), np.abs(cheapest.dual @ readings[:used]).max(), rtol)
        if (estimate := cheapest.dual @ target[:used] / supremum) > found[-1].estimate:
            found.append(Witness(float(estimate), g / supremum))
        affordable = (SMOOTHING * cheapest.cost) ** 0.5 / (np.linalg.norm(cheapest.dual) or 1)
        wanted = (1 - (ROUGHLY if sizes[1:] else closed)) * cheapest.cost
        if estimate >= wanted or rounds == ROUNDS[min(dimension, 3)]:
            sizes, rounds = sizes[1:], 0
        if not sizes:
            break

        new = np.unique(tried, axis=0, return_index=True)[1]
        new = new[heights[new] > NEARLY]
        new = new[_drawn(random, heights[new] - NEARLY)][: max(capacity // POOL_PER_NEW, 16)]
        if len(new):
            # The first atoms stay: the dual would overshoot at once in any hole among them.
            later = first + _drawn(random, merits.max(axis=0)[first:])
            kept = np.append(np.arange(first), later)[: capacity - len(new)]
            atoms = np.concatenate([atoms[kept], tried[new]])
            readings = np.hstack([readings[:, kept], probes.read(dictionary, tried[new])])
        # A dual that overshoots has grown into holes in the pool, so it is held back more.
        misfit = max(min(affordable * supremum, LARGEST_MISFIT) * (used / sizes[0]) ** 2, rtol)
    return Pursuit(found, atoms, readings, min(float(affordable), LARGEST_MISFIT))


def _drawn(random: np.random.Generator, merits: np.ndarray) -> np.ndarray:
    """An order drawn in proportion to `merits`: the very best would all lie in one place."""
    return np.argsort(-merits / random.exponential(size=len(merits)))


@engine_jit
def _search(
    dictionary: Dictionary, rule: Term, parents: Array, radius: Array, seed: Array
) -> tuple[Array, Array]:
    """Atoms with their |sum g_j h(x_j)|: the strongest anywhere, and some near each parent."""
    keys = jax.random.split(light_key(jax.random.key(seed)), 3)
    chosen = Combination(parents, jnp.ones((len(parents), 1)), jnp.int32(len(parents)))
    strongest = dictionary.strongest((rule,), chosen, len(parents), keys[0])
    height = lambda atoms: jnp.abs(dictionary.correlate(atoms, (rule,))[:, 0])
    if dictionary.atom_count(rule.points.shape[1]) is not None:
        return strongest, height(strongest)
    distances = radius * NEAREST ** jax.random.uniform(keys[1], (NUDGES, *parents.shape))
    moves = distances * jax.random.normal(keys[2], (NUDGES, *parents.shape), jnp.float32)
    sizes = jnp.maximum(row_lengths(parents), 1)
    nudged = jax.vmap(dictionary.normalised)(parents[None] + moves * sizes[None])
    tried = jnp.concatenate([nudged, strongest[None]])
    return jnp.concatenate(tried), lax.map(height, tried).ravel()
