"""Spectra given by the user's own Fourier transform."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnn.core.checks import is_traced, whole_number
from jaxnn.core.functions import require_indices_in_range, traceable
from jaxnn.core.keys import mixed
from jaxnn.core.linear_algebra import matmul, project
from jaxnn.networks.activations import Cosine
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.sampling.seeds import Seeds, choose
from jaxnn.sampling.shells import Shells, survey, transform_at
from jaxnn.sampling.spectrum import Spectrum, Waves, lengths, per_axis, quadrature_seeds

# How far, relative to the mass, a function may be from the quadrature of its transform.
MISMATCH = 0.05


class TransformSpectrum(Spectrum):
    """u(x), the integral of transform(w) exp(i w . (x - center)) over w in R^dimension.

    `transform` is a JAX function from one frequency (d,) to a real or complex number; for a real
    u, its value at -w is the conjugate of that at w. `function` gives u in closed form; without
    it u is a quadrature over 65,536 frequencies. Building the spectrum surveys the transform on
    the host, so it cannot be traced, and compiled code is keyed on both functions.
    """

    transform: Callable[[Array], Array] = eqx.field(static=True)
    function: Callable[[Array], Array] | None = eqx.field(static=True)
    shells: Shells
    origin: Float[Array, " d"]
    center: Float[Array, " d"]
    stretch: Float[Array, "..."]
    amplitude: Float[Array, ""]

    def __init__(
        self,
        transform: Callable[[Array], Array],
        dimension: int,
        *,
        function: Callable[[Array], Array] | None = None,
        center: Any = 0.0,
    ) -> None:
        dimension = whole_number("dimension", dimension)
        require_indices_in_range(transform, dimension, "transform")
        require_indices_in_range(function, dimension, "function")
        self.transform, self.function = transform, function
        with jax.ensure_compile_time_eval():
            self.shells = survey(transform, dimension)
        self.origin = jnp.broadcast_to(per_axis("center", center, dimension), (dimension,))
        self.center, self.stretch, self.amplitude = self.origin, jnp.ones(()), jnp.ones(())

    def __check_init__(self) -> None:
        if self.function is None or is_traced(self):
            return
        x, given, integrated, mass = map(np.asarray, _compared(self))
        worst = np.argmax(np.abs(given - integrated))
        if not abs(given[worst] - integrated[worst]) <= MISMATCH * mass:
            raise ValueError(
                f"function is {given[worst]:.4g} at x = {x[worst].tolist()}, but the transform "
                f"gives {integrated[worst]:.4g}. The transform must be (2 pi)^-d times the "
                "integral of u(center + x) exp(-i w . x), with angular frequencies w"
            )

    @property
    def dimension(self) -> int:
        return self.center.shape[-1]

    @property
    def decay(self) -> float:
        return self.shells.decay

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, " N"]:
        y = (x - self.center[None, :]) / self.stretch.reshape(1, -1)
        if self.function is None:
            return self.amplitude * self._integrated(y)
        values = traceable(self.function, "function")(y + self.origin[None, :])
        return self.amplitude * values.reshape(len(x))

    def mass(self, s: float) -> Array:
        return self.waves(quadrature_seeds(self.dimension), s).masses.mean()

    def waves(self, seeds: Seeds, s: float) -> Waves:
        waves = self._unit_waves(seeds, s)
        frequencies = waves.frequencies / self.stretch.reshape(1, -1)
        turned = jnp.pi * (self.amplitude < 0) - project(frequencies, self.center[None, :])[:, 0]
        masses = jnp.abs(self.amplitude) * waves.masses * (lengths(frequencies) / waves.radii) ** s
        return Waves.of(frequencies, waves.phases + turned, masses)

    def transformed(self, factor: Any, stretch: Any, shift: Any) -> "TransformSpectrum":
        new = (shift + stretch * self.center, stretch * self.stretch, factor * self.amplitude)
        return eqx.tree_at(lambda old: (old.center, old.stretch, old.amplitude), self, new)

    def _integrated(self, y: Float[Array, "N d"]) -> Float[Array, " N"]:
        seeds = quadrature_seeds(self.dimension)
        frequencies, phases, masses, *_ = self._unit_waves(seeds, 0)
        return ShallowNetwork(frequencies, phases, masses / len(masses), Cosine()).on_rows(y)

    def _unit_waves(self, seeds: Seeds, s: float) -> Waves:
        """Radii follow the survey. Directions are picked by weight among a few turned copies."""
        shells, d = self.shells, self.dimension
        logs = shells.log_masses + s * shells.log_radii
        chosen, chances, within = choose(jnp.exp(logs - logs.max()), seeds.levels)
        log_radii = shells.log_radii[chosen] + shells.step * (within - 0.5)
        directions = matmul(seeds.directions[None], shells.rotations)
        frequencies = jnp.exp(log_radii)[None, :, None] * directions
        values = transform_at(self.transform, frequencies.reshape(-1, d)).reshape(-1, len(chosen))
        values = jnp.where(jnp.isfinite(values), values, 0)
        sizes = jnp.cumsum(jnp.abs(values), axis=0)
        pick = _hashed(seeds.levels)
        picked = jnp.sum(sizes[:-1] < (pick * sizes[-1])[None, :], axis=0), jnp.arange(len(chosen))
        log_area = math.log(2 * shells.step) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)
        log_masses = jnp.log(sizes[-1] / (len(sizes) * chances)) + (d + s) * log_radii + log_area
        return Waves.of(frequencies[picked], jnp.angle(values[picked]), jnp.exp(log_masses))


def _hashed(levels: Array) -> Array:
    """Uniform numbers that are as good as independent of the levels."""
    words = lax.bitcast_convert_type(lax.stop_gradient(levels), jnp.uint32).reshape(len(levels), -1)
    return ((mixed(mixed(words).sum(axis=1, dtype=jnp.uint32)) >> 9) + 0.5).astype(float) * 2.0**-23


@jax.jit
def _compared(spectrum: TransformSpectrum) -> tuple[Array, ...]:
    """Points within a typical wavelength of the center, both forms of u there, and the mass."""
    shells, seeds = spectrum.shells, quadrature_seeds(spectrum.dimension, 16)
    typical = jnp.exp(shells.log_radii[jnp.argmax(shells.log_masses)])
    y = (4 * seeds.levels**2 / typical)[:, None] * seeds.directions
    x = spectrum.center[None, :] + y
    return x, spectrum.on_rows(x), spectrum._integrated(y), spectrum.mass(0)
