"""Finite sums of plane waves."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnn.core.checks import finite_array, to_device
from jaxnn.core.data import checked_points
from jaxnn.core.linear_algebra import matmul
from jaxnn.networks.activations import Cosine
from jaxnn.networks.shallow import ShallowNetwork
from jaxnn.sampling.seeds import Seeds, choose
from jaxnn.sampling.spectrum import Spectrum, Waves, lengths, per_axis


class PlaneWaves(Spectrum):
    """The sum of amplitudes[j] cos(frequencies[j] . (x - center) + phases[j]).

    `frequencies` has shape (K, d), or (K,) in one dimension. A zero frequency is a constant.
    """

    frequencies: Float[Array, "K d"]
    amplitudes: Float[Array, " K"]
    phases: Float[Array, " K"]
    center: Float[Array, " d"]

    def __init__(
        self, frequencies: Any, amplitudes: Any = 1.0, phases: Any = 0.0, center: Any = 0.0
    ) -> None:
        self.frequencies = to_device(checked_points(frequencies, "frequencies"))
        count, dimension = self.frequencies.shape
        self.amplitudes = _per_wave("amplitudes", amplitudes, count)
        self.phases = _per_wave("phases", phases, count)
        self.center = jnp.broadcast_to(per_axis("center", center, dimension), (dimension,))

    @property
    def dimension(self) -> int:
        return self.frequencies.shape[-1]

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, " N"]:
        waves = (self.frequencies, self.phases, self.amplitudes)
        return ShallowNetwork(*waves, Cosine(), self.center).on_rows(x)

    def mass(self, s: float) -> Array:
        return self._masses(s).sum()

    def barron_mass(self, s: float) -> Array:
        return jnp.sum(jnp.abs(self.amplitudes) * (1 + lengths(self.frequencies)) ** s)

    def waves(self, seeds: Seeds, s: float) -> Waves:
        masses = self._masses(s)
        chosen, chances, _ = choose(masses, seeds.levels)
        phases = (
            self.phases + jnp.pi * (self.amplitudes < 0) - matmul(self.frequencies, self.center)
        )
        signs = jnp.where(seeds.directions[:, -1] < 0, -1, 1)
        frequencies = signs[:, None] * self.frequencies[chosen]
        return Waves.of(frequencies, signs * phases[chosen], masses[chosen] / chances)

    def transformed(self, factor: Any, stretch: Any, shift: Any) -> "PlaneWaves":
        frequencies = self.frequencies / jnp.reshape(stretch, (1, -1))
        return PlaneWaves(
            frequencies, factor * self.amplitudes, self.phases, shift + stretch * self.center
        )

    def _masses(self, s: float) -> Array:
        return jnp.abs(self.amplitudes) * (lengths(self.frequencies) ** s if s else 1)


class FittedSpectrum(PlaneWaves):
    """The plane waves that `spectrum_of` found.

    `error` is their L2 distance to the function on its domain, measured on points that were not
    fitted, and `relative_error` is that over the function's norm.
    """

    error: Float[Array, ""]
    relative_error: Float[Array, ""]

    def __init__(self, *waves: Any, error: float, relative_error: float) -> None:
        super().__init__(*waves)
        self.error, self.relative_error = to_device(error), to_device(relative_error)


def _per_wave(name: str, value: Any, count: int) -> Array:
    array = finite_array(name, value)
    if array.shape not in ((), (count,), (count, 1)):
        raise ValueError(
            f"{name} must be a number or have shape ({count},), one for each row of frequencies, "
            f"got {array.shape}"
        )
    return to_device(array.reshape(-1) + np.zeros(count))
