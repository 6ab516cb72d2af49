"""ReLU^k neurons from Taylor's formula with its integral remainder.

With r = |w|, e = w / r and c = phase + (k + 1) pi / 2, on the unit ball

    u - p_k = (2 / k!) int int_0^1 (e . z - t)_+^k cos(r t + c) r^(k+1) |uh| dt dw.
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.compilation import separately
from jaxnn.core.keys import light_key
from jaxnn.core.trigonometry import TURN, arcsin_turns, cos_turns, sin_turns
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.networks.taylor import TaylorNetwork, taylor_polynomial
from jaxnn.sampling.construction import Construction, Target, Units
from jaxnn.sampling.seeds import Seeds, sobol_seeds
from jaxnn.sampling.strata import MOST_STRATIFIED_DIMENSIONS, POOL_PER_NEURON, resampled

# Below this frequency, in turns, inverting the integral of |cos| loses digits and gains little.
SLOWEST_INVERTED = 0.02


@dataclasses.dataclass(frozen=True, eq=False)
class ReLUConstruction(Construction):
    """Frequencies follow r^(k+1) |uh|, and offsets |cos(r t + c)|."""

    k: int

    def needed_moment(self, m: int) -> int:
        if m > self.k:
            raise ValueError(
                f"ReLU({self.k}) neurons are not in H^{m}: use ReLU({m}) or a higher power"
            )
        return self.k + 1

    def units(self, target: Target, seeds: Seeds, uniform_offsets: bool = False) -> Units:
        waves = target.spectrum.waves(seeds, self.k + 1)
        rates, starts = waves.radii * (1 / TURN), waves.phases * (1 / TURN) + (self.k + 1) / 4
        offsets, factors = seeds.offsets, cos_turns(rates * seeds.offsets + starts)
        if not uniform_offsets:
            fast = rates > SLOWEST_INVERTED
            drawn = _offsets_by_size(jnp.where(fast, rates, 1), starts, seeds.offsets)
            offsets, factors = (
                jnp.where(fast, drawn[0], offsets),
                jnp.where(fast, drawn[1], factors),
            )
        return Units(
            waves.directions, -offsets, 2 / math.factorial(self.k) * waves.masses * factors
        )

    def stratified_units(self, target: Target, key: PRNGKeyArray) -> Units:
        count, dimension = target.count, target.spectrum.dimension
        if dimension > MOST_STRATIFIED_DIMENSIONS or count < 4:
            return self.units(target, sobol_seeds(count, dimension, key))
        # With uniform offsets a pool neuron is continuous in its seed, so Sobol points converge
        # faster than the strata do, and the pool need not grow faster than the network.
        pool_key, key = jax.random.split(light_key(key))
        size = 1 << (POOL_PER_NEURON * count - 1).bit_length()
        seeds = sobol_seeds(size, dimension, pool_key)
        pool = separately(lambda: self.units(target, seeds, uniform_offsets=True))
        return resampled(pool, count, key)

    def completed(self, target: Target, ridges: ShallowNetwork) -> TaylorNetwork:
        return TaylorNetwork(ridges, taylor_polynomial(target.spectrum, self.k))


def _offsets_by_size(rates: Array, starts: Array, levels: Array) -> tuple[Array, Array]:
    """t in [0, 1] from the density |cos(2 pi (rate t + start))|, and cosine over density."""
    starts -= jnp.round(starts)
    first = _integral_of_size(starts)
    area = _integral_of_size(starts + rates) - first
    reached = first + levels * area
    arches = jnp.round(reached / 2)
    turns = arches / 2 + arcsin_turns(reached - 2 * arches)
    signs = 1 - 2 * jnp.abs(arches - 2 * jnp.round(arches / 2))
    return jnp.clip((turns - starts) / rates, 0, 1), signs * area / (TURN * rates)


def _integral_of_size(turns: Array) -> Array:
    """The integral of |cos| from 0 to the angle 2 pi turns."""
    arches = jnp.round(2 * turns)
    return 2 * arches + sin_turns(turns - arches / 2)
