"""Random Fourier features."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import is_traced, random_key, whole_number
from jaxnn.core.compilation import separately
from jaxnn.core.linear_algebra import project
from jaxnn.core.memory import require_memory
from jaxnn.core.trigonometry import TURN, cos_turns
from jaxnn.networks.network import Network
from jaxnn.sampling.seeds import Seeds, independent_seeds, orthogonal_seeds, sobol_seeds
from jaxnn.sampling.spectrum import Spectrum, require_spectrum

SEEDS: dict[str, Callable[..., Seeds]] = {
    "sobol": functools.partial(sobol_seeds, mirrored=False),
    "orthogonal": orthogonal_seeds,
    "independent": independent_seeds,
}
# How far, relative to its mass, a kernel's peak may be below it through quadrature error.
PEAK_TOLERANCE = 0.01


class FourierFeatures(Network):
    """The map from x to amplitudes * cos(frequencies (x - center) + phases)."""

    frequencies: Float[Array, "features d"]
    phases: Float[Array, " features"]
    amplitudes: Float[Array, " features"]
    center: Float[Array, " d"]

    @property
    def dimension(self) -> int:
        return self.frequencies.shape[-1]

    @property
    def width(self) -> int:
        """The number of features."""
        return self.frequencies.shape[-2]

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, "N features"]:
        rates, turns, x = separately(
            lambda: (self.frequencies.T / TURN, self.phases / TURN, x - self.center[None, :])
        )
        return self.amplitudes[None, :] * cos_turns(project(x, rates.T) + turns[None, :])


def fourier_features(
    spectrum: Spectrum, *, features: int, key: PRNGKeyArray | None = None, draws: str = "sobol"
) -> FourierFeatures:
    """A map phi such that phi(x) . phi(y) estimates u(center + x - y) without bias.

    The spectrum's function u must be a positive definite kernel about its center. Each frequency
    gives a cosine and a sine. `draws` is "sobol", "orthogonal" or "independent".

    >>> phi = fourier_features(jaxnn.GaussianSpectrum([0, 0], 1), features=1024)
    >>> round(float(phi([0, 0]) @ phi([1, 0])), 2)
    0.61
    """
    require_spectrum(spectrum)
    features = whole_number("features", features)
    if draws not in SEEDS:
        raise ValueError(f"draws must be one of {', '.join(map(repr, SEEDS))}, got {draws!r}")
    require_memory(f"a map of {features} features", 6 * features * (spectrum.dimension + 2))
    if not is_traced(spectrum):
        _require_kernel(spectrum)
    return _draw(spectrum, random_key(key), features, draws)


def _require_kernel(spectrum: Spectrum) -> None:
    with jax.ensure_compile_time_eval():
        peak, mass = map(float, _peak_and_mass(spectrum))
    if peak < (1 - PEAK_TOLERANCE) * mass:
        raise ValueError(
            f"the spectrum is not a positive definite kernel: its value at its center is "
            f"{peak:.4g}, below its mass {mass:.4g}. Its parts must have positive amplitudes, no "
            "phases and one center"
        )


@jax.jit
def _peak_and_mass(spectrum: Spectrum) -> tuple[Array, Array]:
    """These are equal exactly when all waves are in phase at the center."""
    return spectrum.on_rows(spectrum.center[None, :])[0], spectrum.mass(0)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _draw(spectrum: Spectrum, key: PRNGKeyArray, features: int, draws: str) -> FourierFeatures:
    count = (features + 1) // 2
    seeds = SEEDS[draws](count, spectrum.dimension, key)
    waves = spectrum.waves(seeds, 0)
    slots = jnp.arange(features)
    phases, shares = -TURN / 4 * (slots % 2), waves.masses[slots // 2] / count
    if features % 2:
        # A cosine with no sine beside it needs a random phase, and twice the weight.
        phases, shares = phases.at[-1].set(TURN * seeds.offsets[-1]), shares.at[-1].multiply(2)
    frequencies = waves.frequencies[slots // 2]
    return FourierFeatures(frequencies, phases, jnp.sqrt(shares), spectrum.center)
