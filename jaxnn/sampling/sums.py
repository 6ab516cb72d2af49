"""Signed sums of spectra."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxnn.sampling.seeds import Seeds, choose
from jaxnn.sampling.spectrum import Spectrum, Waves, require_spectrum


class SpectrumSum(Spectrum):
    """The sum of `parts`. A wave comes from one part, so their masses add and never cancel."""

    parts: tuple[Spectrum, ...]
    center: Float[Array, " d"]

    def __init__(self, parts: Sequence[Spectrum]) -> None:
        flat: list[Spectrum] = []
        for part in parts:
            require_spectrum(part, "each term of a sum of spectra")
            flat += part.parts if isinstance(part, SpectrumSum) else [part]
        dimensions = sorted({part.dimension for part in flat})
        if len(dimensions) != 1:
            raise ValueError(f"a sum needs spectra of one dimension, got dimensions {dimensions}")
        self.parts, self.center = tuple(flat), flat[0].center

    @property
    def dimension(self) -> int:
        return self.parts[0].dimension

    @property
    def decay(self) -> float:
        return min(part.decay for part in self.parts)

    def on_rows(self, x: Float[Array, "N d"]) -> Float[Array, " N"]:
        zero = jnp.zeros(len(x), jnp.result_type(x, self.center))
        return self._fold(lambda total, part, _: total + part.on_rows(x), zero)

    def mass(self, s: float) -> Array:
        return self._fold(lambda total, part, _: total + part.mass(s), jnp.zeros(()))

    def barron_mass(self, s: float) -> Array:
        return self._fold(lambda total, part, _: total + part.barron_mass(s), jnp.zeros(()))

    def waves(self, seeds: Seeds, s: float) -> Waves:
        record = lambda masses, part, index: masses.at[index].set(part.mass(s))
        chosen, chances, levels = choose(
            self._fold(record, jnp.zeros(len(self.parts))), seeds.levels
        )

        def fill(waves: Waves, part: Spectrum, index: Array) -> Waves:
            return waves.replaced(chosen == index, part.waves(seeds._replace(levels=levels), s))

        waves = self._fold(fill, Waves.of(seeds.directions, levels, levels))
        return waves._replace(masses=waves.masses / chances)

    def transformed(self, factor: Any, stretch: Any, shift: Any) -> "SpectrumSum":
        return SpectrumSum([part.transformed(factor, stretch, shift) for part in self.parts])

    def _fold(self, step: Callable[[Any, Spectrum, Any], Any], state: Any) -> Any:
        """`step(state, part, index)` for every part; parts of one form compile once, in a loop."""
        forms: dict[Any, list[int]] = {}
        for index, part in enumerate(self.parts):
            leaves, structure = jax.tree.flatten(part)
            forms.setdefault((structure, *map(jnp.shape, leaves)), []).append(index)
        for indices in forms.values():
            alike = [self.parts[index] for index in indices]
            stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *alike)
            body = functools.partial(_scanned, step)
            state = lax.scan(body, state, (stacked, jnp.array(indices)))[0]
        return state


def _scanned(step: Callable, state: Any, inputs: tuple[Spectrum, Array]) -> tuple[Any, None]:
    return step(state, *inputs), None
