"""Spectra of functions that depend on one distance: what the families share."""

import abc
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnn.core.checks import finite_array, float_dtype, is_traced, one_number, to_device
from jaxnn.core.compilation import separately
from jaxnn.core.linear_algebra import matmul
from jaxnn.sampling.seeds import Seeds, row_products
from jaxnn.sampling.spectrum import Spectrum, Waves, lengths, per_axis

# The quantiles of log |w| are nearly straight in the level's logit, so this grid gives 7 digits.
LOGITS = np.linspace(-24, 24, 8193)


class RadialSpectrum(Spectrum):
    """amplitude * profile(|L^-1 (x - center)|^2), where L is `length_scale`.

    L is a number, one for each axis, or a regular (d, d) matrix.
    """

    center: Float[Array, " d"]
    length_scale: Float[Array, "..."]
    amplitude: Float[Array, ""]

    def __init__(self, center: Any, length_scale: Any = 1.0, amplitude: Any = 1.0) -> None:
        center, scale = finite_array("center", center), finite_array("length_scale", length_scale)
        if center.ndim > 1 or center.size == 0:
            raise ValueError(f"center must have shape (d,) with d >= 1, got {center.shape}")
        d = len(center) if center.ndim else len(scale) if scale.ndim else 1
        if scale.shape != (d, d):
            self.length_scale = per_axis("length_scale", length_scale, d, positive=True)
        elif is_traced(scale) or (np.linalg.matrix_rank(scale) == d and np.diag(scale).min() > 0):
            self.length_scale = to_device(scale)
        else:
            raise ValueError(
                "a matrix length_scale must be regular with a positive diagonal, as the Cholesky "
                f"factor of a covariance is, got {scale.tolist()}"
            )
        self.center = to_device(center + np.zeros(d))
        self.amplitude = to_device(one_number("amplitude", amplitude))

    @abc.abstractmethod
    def profile(self, squared_distance: Array) -> Array:
        """The function at unit length scale and amplitude."""

    @abc.abstractmethod
    def unit_moment(self, s: float) -> float:
        """C_s at unit length scale and amplitude."""

    @abc.abstractmethod
    def log_quantiles(self, s: float) -> np.ndarray:
        """log |w| at the levels with `LOGITS`, under |w|^s |uh| at unit length scale."""

    @property
    def dimension(self) -> int:
        return self.center.shape[-1]

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, " N"]:
        y = _times(x - self.center[None, :], self._inverse_scale.T)
        return self.amplitude * self.profile(jnp.sum(y**2, axis=1))

    def mass(self, s: float) -> Array:
        inverse = self._inverse_scale
        if inverse.ndim and s:
            squares = jnp.linalg.svdvals(inverse) ** 2 if inverse.ndim == 2 else inverse**2
            stretch = mean_power_on_sphere(squares, s)
        else:
            stretch = inverse**s if s else jnp.ones(())
        return jnp.abs(self.amplitude) * self.unit_moment(s) * stretch

    def waves(self, seeds: Seeds, s: float) -> Waves:
        inverse, directions = self._inverse_scale, seeds.directions
        radii = _quantile(self.log_quantiles(s), seeds.levels)
        masses = jnp.full_like(radii, jnp.abs(self.amplitude) * self.unit_moment(s))
        if inverse.ndim == 0:
            stretches = inverse
        else:
            if s:
                directions, weights = _leaning(directions, lax.stop_gradient(inverse), s)
                masses *= weights
            directions = _times(directions, inverse)
            stretches = lengths(directions)
            directions /= stretches[:, None]
        radii *= stretches
        masses *= stretches ** (int(s) if s % 1 == 0 else s)
        phases = self._phases(radii * row_products(directions, self.center))
        return Waves(radii[:, None] * directions, phases, masses, radii, directions)

    def waves_at(self, unit_frequencies: Callable[[], Float[Array, " n*d"]]) -> Waves:
        """The waves of frequencies that are drawn from |uh| at unit length scale."""
        inverse, shape = self._inverse_scale, (-1, self.dimension)
        # One flat array vectorises in any dimension.
        if inverse.ndim or self.dimension == 1:
            frequencies = _times(separately(unit_frequencies).astype(float).reshape(shape), inverse)
        else:
            frequencies = separately(lambda: unit_frequencies().astype(float) * inverse).reshape(
                shape
            )
        phases = self._phases(row_products(frequencies, self.center))
        return Waves.of(frequencies, phases, jnp.full_like(phases, jnp.abs(self.amplitude)))

    def _phases(self, products_with_center: Array) -> Array:
        return jnp.pi * (self.amplitude < 0) - products_with_center

    def transformed(self, factor: Any, stretch: Any, shift: Any) -> "RadialSpectrum":
        rows = jnp.reshape(stretch, (-1, 1)) if self.length_scale.ndim == 2 else stretch
        new = (shift + stretch * self.center, rows * self.length_scale, factor * self.amplitude)
        return eqx.tree_at(lambda old: (old.center, old.length_scale, old.amplitude), self, new)

    @property
    def _inverse_scale(self) -> Array:
        scale = self.length_scale
        return jnp.linalg.inv(scale) if scale.ndim == 2 else 1 / scale


def _times(rows: Array, matrix: Array) -> Array:
    """`rows` times a matrix that may be given as its diagonal or as a number."""
    return matmul(rows, matrix) if matrix.ndim == 2 else rows * matrix.reshape(1, -1)


def _quantile(log_quantiles: np.ndarray, levels: Array) -> Array:
    # Heavy tails are cut where the square of a frequency would overflow.
    largest = math.log(np.finfo(float_dtype()).max) / 5
    table, cells = to_device(np.clip(log_quantiles, -largest, largest)), len(LOGITS) - 1
    # The logarithm vectorises in single precision only.
    logits = jnp.log((levels / (1 - levels)).astype(jnp.float32)).astype(levels.dtype)
    position = jnp.clip((logits / (2 * LOGITS.item(-1)) + 0.5) * cells, 0, cells - 0.5)
    cell = position.astype(jnp.int32)
    below, above = (table.at[cell + step].get(mode="promise_in_bounds") for step in (0, 1))
    return jnp.exp(below + (position - cell) * (above - below))


def _leaning(directions: Array, inverse: Array, s: float) -> tuple[Array, Array]:
    """Uniform directions moved towards the density |e inverse|^s, with their importance weights.

    The move is linear, and gives about the second moments of that density.
    """
    unit = inverse / jnp.abs(inverse).max()
    if unit.ndim == 2:
        gram = matmul(unit, unit.T)
        lean = jnp.linalg.cholesky(jnp.eye(len(gram)) + s * gram / jnp.trace(gram)).T
    else:
        lean = jnp.sqrt(1 + s * unit**2 / jnp.sum(unit**2))
    lean /= jnp.exp(jnp.mean(jnp.log(jnp.diag(lean) if lean.ndim == 2 else lean)))
    moved = _times(directions, lean)
    shrink = lax.rsqrt(row_products(moved, moved))
    return moved * shrink[:, None], shrink ** directions.shape[1]


def chi_moment(dimension: int, s: float) -> float:
    """The mean of |z|^s for a standard normal vector z."""
    return 2 ** (s / 2) * math.exp(math.lgamma((dimension + s) / 2) - math.lgamma(dimension / 2))


def mean_power_on_sphere(squares: Float[Array, " d"], s: float) -> Array:
    """The mean over unit vectors e of q(e)^(s/2), where q(e) is the sum of squares[i] e[i]^2.

    For normal z and an integer n > p, Gamma(n - p) E q(z)^p is the integral over t > 0 of
    t^(n-p-1) E[q^n exp(-t q)], which the cumulants of q give. The trapezoidal rule in log t is
    exact to rounding.
    """
    p, n, step, total = s / 2, int(s / 2) + 3, 0.25, squares.sum()
    logs = np.arange(-20, 72, step)[:, None]
    shares, inverse_t = (squares / total)[None, :], to_device(np.exp(-logs))
    damped = shares / (inverse_t + 2 * shares) * to_device(np.exp(-logs * p / n))
    cumulants = [2.0**j * math.factorial(j) * jnp.sum(damped ** (j + 1), axis=1) for j in range(n)]
    moments: list[Any] = [jnp.exp(-jnp.sum(jnp.log1p(2 * shares / inverse_t), axis=1) / 2)]
    for m in range(n):
        moments.append(sum(math.comb(m, j) * cumulants[j] * moments[m - j] for j in range(m + 1)))
    return total**p * step * moments[n].sum() / (math.gamma(n - p) * chi_moment(len(squares), s))
