"""How the neurons of one activation are drawn; and the simplest case, the cosine."""

import abc
import dataclasses
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.networks.network import Network
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.sampling.seeds import Seeds, sobol_seeds
from jaxnn.sampling.spectrum import Spectrum, Waves, binomial_terms


class Units(NamedTuple):
    """Random units coefficients[i] * unit(weights[i] . z + biases[i]), whose mean is the target."""

    weights: Float[Array, "n d"]
    biases: Float[Array, " n"]
    coefficients: Float[Array, " n"]


@dataclasses.dataclass(frozen=True)
class Target:
    """A `spectrum` in the coordinates z = (x - center) / scale, which lie in the unit ball.

    It is to be matched in the H^m norm of x, by the mean of `count` units.
    """

    spectrum: Spectrum
    center: Float[Array, " d"]
    scale: Float[Array, "..."]
    m: int
    count: int


def difference_stencil(order: int) -> tuple[np.ndarray, np.ndarray]:
    """The shifts and factors of the central difference of that order."""
    terms = np.arange(order + 1)
    factors = np.array([(-1.0) ** j * math.comb(order, j) for j in terms])
    return (order / 2 - terms) * (2 if order == 1 else 1), factors


@dataclasses.dataclass(frozen=True, eq=False)
class Construction(abc.ABC):
    """A unit is the difference of that `order` of the activation, and takes order + 1 neurons."""

    order: int

    @abc.abstractmethod
    def needed_moment(self, m: int) -> int:
        """The order of the spectrum's moment that must be finite, for the H^m norm."""

    @abc.abstractmethod
    def units(self, target: Target, seeds: Seeds) -> Units:
        """One unit for each seed."""

    def stratified_units(self, target: Target, key: PRNGKeyArray) -> Units:
        """Units that spread evenly over their law."""
        seeds = sobol_seeds(target.count, target.spectrum.dimension, key, mirrored=False)
        return self.units(target, seeds)

    def completed(self, target: Target, ridges: ShallowNetwork) -> Network:
        """The drawn neurons with whatever is not random."""
        return ridges


def sobolev_waves(spectrum: Spectrum, seeds: Seeds, m: int) -> Waves:
    """Waves from (1 + |w|)^m |uh|, with masses that stand for |uh| itself."""
    waves = spectrum.mixed_waves(seeds, binomial_terms(m))
    return waves._replace(masses=waves.masses / (1 + waves.radii) ** m) if m else waves


class CosineConstruction(Construction):
    """Each wave is a neuron."""

    def needed_moment(self, m: int) -> int:
        return m

    def units(self, target: Target, seeds: Seeds) -> Units:
        if not target.m:
            return Units(*target.spectrum.waves(seeds, 0)[:3])
        # The weight 1 + |w| belongs to the norm, so it takes the frequencies of x.
        waves = sobolev_waves(target.spectrum.transformed(1, target.scale, 0), seeds, target.m)
        return Units(waves.frequencies * jnp.reshape(target.scale, (1, -1)), *waves[1:3])
