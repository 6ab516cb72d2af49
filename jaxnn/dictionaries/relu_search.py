"""Finding ReLU^k atoms that correlate with a residual: sweep directions, then climb."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.dictionaries.ascent import ascend, for_search
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.directions import PATTERN, trial_directions
from jaxnn.dictionaries.sweep import peaks, sweep
from jaxnn.dictionaries.terms import Residual
from jaxnn.networks.activations import AbstractActivation, ReLU

# Relative to a typical |w.z|: how far a step moves the offset, and the window that blurs a jump.
OFFSET_STEP, BLUR = 0.05, 0.15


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
    searched, each, bins, steps = _effort(dimension, count, capacity)
    # Where polynomials may be missing from the span, broad peaks matter as much as sharp ones.
    alternate = np.arange(searched)[:, None] // len(PATTERN) % 2
    sharp = 0.5 if dimension <= 2 else 0.3 * (alternate if dimension > 4 else 1)
    direction_key, sweep_key = jax.random.split(key)
    directions = trial_directions(searched, chosen.atoms[:, :-1], chosen.count, direction_key)
    residual = for_search(residual, jnp.float32 if dimension > 2 else dtype)
    rough = lax.optimization_barrier(directions.astype(residual[0].points.dtype))
    kinks, correlations = sweep(k, rough, residual, bins, sweep_key)
    rows, columns = peaks(correlations, each, count, sharp * (k + 0.5))
    atoms = jnp.column_stack([directions[rows], -kinks[rows, columns].astype(dtype)])
    if steps:
        if k == max(term.order for term in residual):
            blurred = _BlurredReLU(k, BLUR / dimension**0.5)
            dictionary = eqx.tree_at(lambda ridge: ridge.activation, dictionary, blurred)
        metric = jnp.asarray([1] * dimension + [OFFSET_STEP / dimension**0.5], jnp.float32)
        climbers = atoms[::2].astype(jnp.float32)
        climbed = ascend(dictionary, climbers, residual, steps, metric)
        atoms = atoms.at[::2].set(climbed.astype(dtype))
    return lax.optimization_barrier(dictionary.normalised(atoms))


def _effort(dimension: int, count: int, capacity: int) -> tuple[int, int, int, int]:
    """Directions to sweep, peaks to keep from each, bins along each, and gradient steps."""
    if dimension == 1:
        return 2, -(-count // 2), max(16 * capacity, count), 0
    if dimension == 2:
        return count // 2, 4, 256, 0
    return (3 * count // 2, 2, 64, 5) if dimension <= 4 else (count, 1, 64, 8)


class _BlurredReLU(AbstractActivation):
    """ReLU^k averaged over a window of offsets, so that its jump has a slope to climb."""

    k: int = eqx.field(static=True)
    window: float = eqx.field(static=True)

    def __call__(self, t: Array) -> Array:
        return self.derivative(t, 0)

    def derivative(self, t: Array, order: int = 1) -> Array:
        above, below = (
            ReLU(self.k + 1).derivative(t + s * self.window / 2, order) for s in (1, -1)
        )
        return (above - below) / ((self.k + 1) * self.window)
