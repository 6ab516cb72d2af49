"""Neurons of decaying, periodic and bounded units.

If S is the unit's transform at a frequency a, the integral over b of
cos(phase - a b - arg S) unit(w . z / a + b) is |S| cos(w . z + phase). Each construction has its
own law for b.
"""

import dataclasses
import functools

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import ndtri
from jaxtyping import Array

from jaxnn.core.checks import to_device
from jaxnn.core.trigonometry import TURN, cos_turns
from jaxnn.sampling.construction import Construction, Target, Units, sobolev_waves
from jaxnn.sampling.seeds import Seeds, choose
from jaxnn.sampling.spectrum import Waves, binomial_terms, quadrature_seeds

# The bounded construction tabulates its bias for |w . z / a| up to this many window widths.
WINDOW_REACH = 6


def _units(waves: Waves, biases: Array, spreads: Array, a: Array, transform: Array) -> Units:
    """The units with these biases, where `spreads` is one over the density of each."""
    turns = (waves.phases - a * biases - jnp.angle(transform)) / TURN
    coefficients = waves.masses * spreads * cos_turns(turns) / jnp.abs(transform)
    return Units(waves.frequencies / a, biases, coefficients)


@dataclasses.dataclass(frozen=True, eq=False)
class DecayingConstruction(Construction):
    """Biases are uniform while the unit's `middle` can meet the domain, then follow its tail.

    `heights` bounds the unit, relative to its peak, between the distances `edges` from the middle.
    `transforms` holds S at the candidate `frequencies` a.
    """

    middle: float
    edges: np.ndarray
    heights: np.ndarray
    frequencies: np.ndarray
    transforms: np.ndarray

    def needed_moment(self, m: int) -> int:
        return m + 1

    def units(self, target: Target, seeds: Seeds) -> Units:
        spectrum, m = target.spectrum, target.m
        widths = np.diff(self.edges)
        tail = float(widths @ self.heights)
        # The variance is about (C_1 / a + tail C_0) / |S(a)|^2, times a^(-2m) for a derivative.
        candidates = to_device(self.frequencies)
        costs = spectrum.mass(1) / candidates + tail * spectrum.mass(0)
        gains = np.abs(self.transforms) * self.frequencies ** (m / 2)
        best = jnp.argmin(lax.stop_gradient(costs) * to_device((gains.max() / gains) ** 2))
        a, transform = candidates[best], jnp.asarray(self.transforms)[best]

        # Draw from (1 + r)^m (r / a + tail) |uh|: the last factor is half the envelope's area.
        binomials = [0.0, *(factor for _, factor in binomial_terms(m)), 0.0]
        terms = [(j, tail * binomials[j + 1] + binomials[j] / a) for j in range(m + 2)]
        waves = spectrum.mixed_waves(seeds, terms)
        reach = waves.radii / a
        area = jnp.abs(2 * seeds.offsets - 1) * (reach + tail)
        beyond = area > reach
        cell, _, within = choose(to_device(widths * self.heights), (area - reach) / tail)
        distance = reach + to_device(self.edges)[cell] + within * to_device(widths)[cell]
        biases = self.middle + jnp.sign(seeds.offsets - 0.5) * jnp.where(beyond, distance, area)
        heights = jnp.where(beyond, to_device(self.heights)[cell], 1)
        return _units(waves, biases, 2 / (heights * (1 + waves.radii) ** m), a, transform)


@dataclasses.dataclass(frozen=True, eq=False)
class PeriodicConstruction(Construction):
    """Biases are uniform over a `period`. The unit has the Fourier `coefficient` at `frequency`."""

    period: float
    frequency: float
    coefficient: complex

    def needed_moment(self, m: int) -> int:
        return m

    def units(self, target: Target, seeds: Seeds) -> Units:
        waves = sobolev_waves(target.spectrum, seeds, target.m)
        a, transform = jnp.asarray(self.frequency), jnp.asarray(self.coefficient)
        return _units(waves, self.period * (seeds.offsets - 0.5), jnp.ones(()), a, transform)


@dataclasses.dataclass(frozen=True, eq=False)
class BoundedConstruction(Construction):
    """Biases are normal with deviation count^(1/4), which balances the noise against a bias.

    The unit has `values` on the uniform `grid`, and `frequencies` are the candidates for a.
    """

    grid: np.ndarray
    values: np.ndarray
    frequencies: np.ndarray

    def needed_moment(self, m: int) -> int:
        if m:
            raise ValueError(
                "an activation that is only known to be bounded converges in L2, not in "
                f"H^{m}: leave norm out, or use one that is periodic or has simple tails"
            )
        return 0

    def units(self, target: Target, seeds: Seeds) -> Units:
        a, transform, _ = self.tuned(target)
        width = target.count**0.25
        spreads = jnp.asarray(TURN**0.5 * width)
        waves = target.spectrum.waves(seeds, 0)
        return _units(waves, width * ndtri(seeds.offsets), spreads, a, transform)

    def tuned(self, target: Target) -> tuple[Array, Array, Array]:
        """The a of least error, the windowed transform there, and a bound on the mean's error."""
        width = target.count**0.25
        shifts, transforms, drifts, size = _windowed(self, width)
        waves = target.spectrum.waves(quadrature_seeds(target.spectrum.dimension, 4096), 0)
        waves, candidates = lax.stop_gradient(waves), to_device(self.frequencies)
        cells = jnp.ceil(waves.radii[None, :] / (candidates[:, None] * float(shifts[1])))
        cells = jnp.minimum(cells, len(shifts) - 1).astype(int)
        drift = jnp.take_along_axis(to_device(drifts), cells, axis=1)
        biases = jnp.mean(waves.masses[None, :] * drift, axis=1)
        noises = to_device(size * width * (np.pi / target.count) ** 0.5 / np.abs(transforms))
        best = jnp.argmin(jnp.hypot(biases, waves.masses.mean() * noises))
        return candidates[best], jnp.asarray(transforms)[best], biases[best]


@functools.lru_cache(32)
def _windowed(unit: BoundedConstruction, width: float) -> tuple[np.ndarray, ...]:
    """Shifts s; for each candidate a, the transform c(0) under a Gaussian window centred at 0, and
    the largest |c(s') / c(0) - 1| for |s'| <= s; and the unit's root mean square in the window."""
    near = np.abs(unit.grid) < 2 * WINDOW_REACH * width
    grid, values, step = unit.grid[near], unit.values[near], unit.grid[1] - unit.grid[0]
    shifts = np.linspace(-WINDOW_REACH, WINDOW_REACH, 193) * width
    windows = np.exp(-(((grid[None, :] - shifts[:, None]) / width) ** 2) / 2) * step
    waves = values[:, None] * np.exp(-1j * np.outer(grid, unit.frequencies))
    transforms, middle = (windows @ waves.real + 1j * (windows @ waves.imag)).T, len(shifts) // 2
    size = np.sqrt(np.average(values**2, weights=windows[middle]))
    central = transforms[:, middle] + 1e-12 * size
    drifts = np.abs(transforms / central[:, None] - 1)
    drifts = np.maximum.accumulate(np.maximum(drifts[:, middle:], drifts[:, middle::-1]), axis=1)
    return shifts[middle:], central, drifts, size
