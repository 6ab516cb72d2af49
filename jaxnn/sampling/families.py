"""The Gaussian, Matern and Laplace spectra."""

import functools
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxnn.core.checks import is_traced, positive_number
from jaxnn.core.sums import map_over_points
from jaxnn.sampling.radial import LOGITS, RadialSpectrum, chi_moment
from jaxnn.sampling.seeds import Seeds
from jaxnn.sampling.spectrum import Waves

# The levels of the quantile tables, and one minus them without cancellation.
BELOW, ABOVE = 1 / (1 + np.exp(-LOGITS)), 1 / (1 + np.exp(LOGITS))


class GaussianSpectrum(RadialSpectrum):
    """amplitude * exp(-|x - center|^2 / (2 length_scale^2)); `center` sets the dimension.

    `length_scale` is a number, one for each axis, or a matrix L for the covariance L L'.

    >>> round(float(GaussianSpectrum([0, 0], 0.5)([0.5, 0])), 4)
    0.6065
    """

    def profile(self, squared_distance: Array) -> Array:
        return jnp.exp(-squared_distance / 2)

    def unit_moment(self, s: float) -> float:
        return chi_moment(self.dimension, s)

    def log_quantiles(self, s: float) -> np.ndarray:
        return _chi_quantiles(self.dimension + s)

    def waves(self, seeds: Seeds, s: float) -> Waves:
        if s or seeds.normals is None:
            return super().waves(seeds, s)
        return self.waves_at(seeds.normals)


class MaternSpectrum(RadialSpectrum):
    """amplitude * 2^(1-nu) / Gamma(nu) t^nu K_nu(t), t = sqrt(2 nu) |x - center| / length_scale.

    `nu` is any positive number, and only the moments below order 2 nu are finite.
    """

    nu: float = eqx.field(static=True)

    def __init__(
        self, center: Any, length_scale: Any = 1.0, nu: float = 2.5, amplitude: Any = 1.0
    ) -> None:
        if is_traced(nu):
            raise TypeError("nu selects a table of frequencies, so it cannot be traced")
        super().__init__(center, length_scale, amplitude)
        self.nu = float(positive_number("nu", nu))

    @property
    def decay(self) -> float:
        return 2 * self.nu

    def profile(self, squared_distance: Array) -> Array:
        nodes = len(_gaussian_mixture(self.nu)[0])
        return map_over_points(lambda q: _matern(self.nu, 0, q), squared_distance, nodes)

    def unit_moment(self, s: float) -> float:
        ratio = math.exp(math.lgamma(self.nu - s / 2) - math.lgamma(self.nu))
        return chi_moment(self.dimension, s) * self.nu ** (s / 2) * ratio

    def log_quantiles(self, s: float) -> np.ndarray:
        odds = _beta_log_odds((self.dimension + s) / 2, self.nu - s / 2)
        return (math.log(2 * self.nu) + odds) / 2


class LaplaceSpectrum(MaternSpectrum):
    """amplitude * exp(-|x - center| / length_scale), with the Euclidean distance."""

    def __init__(self, center: Any, length_scale: Any = 1.0, amplitude: Any = 1.0) -> None:
        super().__init__(center, length_scale, 0.5, amplitude)


@functools.lru_cache(64)
def _chi_quantiles(degrees: float) -> np.ndarray:
    from scipy.special import gammainccinv, gammaincinv  # Slow to import.

    lower = LOGITS < 0
    halves = gammaincinv(degrees / 2, BELOW[lower]), gammainccinv(degrees / 2, ABOVE[~lower])
    return np.log(2 * np.concatenate(halves)) / 2


@functools.lru_cache(64)
def _beta_log_odds(a: float, b: float) -> np.ndarray:
    from scipy.special import betaincinv  # Slow to import.

    shares = np.maximum([betaincinv(a, b, BELOW), betaincinv(b, a, ABOVE)], 1e-300)
    return np.log(shares[0]) - np.log(shares[1])


@functools.lru_cache(64)
def _gaussian_mixture(nu: float) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of weights and rates such that the profile is sum(weight * exp(-rate q)).

    It is the mean of exp(-nu q / (2 g)) over g ~ Gamma(nu), by the trapezoidal rule in log g.
    """
    step = min(0.2, 0.4 / nu**0.5)
    logs = np.arange(-74, 8, step)  # Of g / nu.
    weights = nu * (logs - np.expm1(logs)) + nu * (math.log(nu) - 1) - math.lgamma(nu)
    weights += math.log(step)
    # Keep what matters to the derivatives at the center; the first node takes what lies beyond.
    kept = weights - min(max(nu - 0.5, 0), 8) * np.minimum(logs, 0) > -45
    logs, weights = logs[kept], weights[kept]
    if nu < 0.5:
        weights[0] -= math.log(-math.expm1(-nu * step))
    return weights - np.logaddexp.reduce(weights), -logs - math.log(2)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _matern(nu: float, order: int, q: Array) -> Array:
    """That derivative of the profile. Where it is infinite it is capped, since a zero meets it."""
    weights, rates = _gaussian_mixture(nu)
    sizes, speeds = (jnp.asarray(a, q.dtype) for a in (weights + order * rates, np.exp(rates)))
    cap = math.log(jnp.finfo(q.dtype).max) / 2
    exponents = jnp.minimum(sizes[None, :] - q[:, None] * speeds[None, :], cap)
    return (-1) ** order * jnp.exp(exponents).sum(axis=1)


@_matern.defjvp
def _matern_jvp(nu: float, order: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    return _matern(nu, order, *primals), _matern(nu, order + 1, *primals) * tangents[0]
