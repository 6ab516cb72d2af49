"""Finding plane waves that correlate with a residual: Fourier transform, then climb."""

import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.linear_algebra import matmul, row_lengths, unit_rows
from jaxnn.core.sums import across_devices, sum_over_rules
from jaxnn.dictionaries.ascent import ascend, for_search
from jaxnn.dictionaries.dictionary import Combination
from jaxnn.dictionaries.directions import trial_directions
from jaxnn.dictionaries.placement import bounding_box
from jaxnn.dictionaries.ridge_terms import apply_to_ridges
from jaxnn.dictionaries.smooth_search import CLIMBING_STEPS
from jaxnn.dictionaries.terms import Residual, Term
from jaxnn.networks.activations import Cosine

# Cells along each axis of the grid that is transformed, by dimension.
CELLS = {1: 2048, 2: 128, 3: 32}
# In radians per half-width of the domain: caps on the frequency, and the range of random ones.
WAVE_SCALES, SEARCHED = (5.0, 12.0, np.inf), (0.5, 30.0)


def wave_heights(s: float, frequencies: Float[Array, "n d"]) -> Float[Array, " n"]:
    """(1 + |w|)^-s."""
    return (1 + row_lengths(frequencies)[:, 0]) ** -s


def wave_pairs(frequencies: Float[Array, "n d"], terms: tuple[Term, ...]) -> Float[Array, "N 2n"]:
    """The terms' operators on the cosines of these frequencies, and then on their sines."""
    phases = np.repeat(np.array([0, -np.pi / 2], frequencies.dtype), len(frequencies))
    atoms = jnp.column_stack([jnp.tile(frequencies, (2, 1)), phases])
    return jnp.concatenate([apply_to_ridges(Cosine(), atoms, term) for term in terms])


class _Amplitudes(eqx.Module):
    """Frequencies as atoms with two correlations each, so that no phase has to be searched."""

    s: float = eqx.field(static=True)

    def normalised(self, frequencies: Array) -> Array:
        return frequencies

    def correlate(self, frequencies: Array, residual: Residual) -> Float[Array, "n 2c"]:
        count = len(frequencies)

        def summand(chunk: Term) -> Array:
            loads = (chunk.weights[:, None] * chunk.values).T
            return matmul(loads, wave_pairs(frequencies, (chunk,))).T

        both = sum_over_rules(summand, residual, 2 * count)
        return jnp.hstack([both[:count], both[count:]]) * wave_heights(self.s, frequencies)[:, None]


def propose_waves(
    s: float,
    scale: Array | None,
    residual: Residual,
    chosen: Combination,
    count: int,
    key: PRNGKeyArray,
) -> Float[Array, "count d+1"]:
    """Rows (w, b): the peaks of (1 + |w|)^-s |<r, exp(i w.z)>|, and random waves.

    `scale` caps the frequencies, in radians per half-width of the domain.
    """
    cap = jnp.inf if scale is None else scale
    dimension, dtype = chosen.atoms.shape[1] - 1, chosen.atoms.dtype
    center, half = bounding_box(residual)
    half = jnp.where(half > 0, half, jnp.inf)
    centred = tuple(term.in_coordinates(center, jnp.ones_like(center)) for term in residual)
    rough, steps = for_search(centred, jnp.float32), (1 / half).astype(jnp.float32)
    few, keys = max(count // 8, 1), jax.random.split(key, 4)

    def random(number: int, lengths: tuple[Any, Any], key: PRNGKeyArray) -> Array:
        length_key, key = jax.random.split(key)
        size = lengths[0] * (lengths[1] / lengths[0]) ** jax.random.uniform(length_key, (number, 1))
        directions = trial_directions(number, unit_rows(chosen.atoms[:, :-1]), chosen.count, key)
        return size * directions / half[None, :]

    def capped(frequencies: Array) -> Array:
        lengths = row_lengths(jnp.where(jnp.isfinite(half), half, 0)[None, :] * frequencies)
        return frequencies * jnp.where(lengths > cap, cap / lengths, 1).astype(frequencies.dtype)

    gridded = dimension in CELLS and any(term.operator is None for term in residual)
    pool = random(few if gridded else 4 * count, SEARCHED, keys[0]).astype(jnp.float32)
    if gridded:
        pool = jnp.concatenate([pool, _spectral_peaks(s, rough, steps, few)])
    amplitudes: Any = _Amplitudes(s)
    pool = capped(pool)
    strength = jnp.sum(amplitudes.correlate(pool, rough) ** 2, axis=1)
    peaks = ascend(amplitudes, pool[lax.top_k(strength, few)[1]], rough, CLIMBING_STEPS, steps)
    peaks = capped(peaks)
    parts = amplitudes.correlate(peaks, rough).reshape(few, 2, -1)
    leading = jnp.argmax(jnp.sum(parts**2, axis=1), axis=1)
    along, across = parts[jnp.arange(few), :, leading].T
    best = jnp.column_stack([peaks, -jnp.arctan2(across, along)]).astype(dtype)

    rest = count - 2 * few
    uniform = jax.random.uniform(keys[1], (rest, 3), dtype)
    noise = jax.random.normal(keys[2], (rest, dimension), jnp.float32) / half[None, :]
    parents = chosen.atoms[(uniform[:, 0] * chosen.count).astype(int), :-1]
    varied = parents + 2 * 0.1 ** uniform[:, 1:2] * noise / dimension**0.5
    top = jnp.minimum(cap, WAVE_SCALES[1])
    fresh = random(rest - rest // 3, (top / 4, top), keys[3])
    frequencies = jnp.concatenate([capped(varied[: rest // 3]), fresh])
    others = jnp.column_stack([frequencies, jnp.pi * uniform[:, 2]])

    atoms = jnp.concatenate([best, best.at[:, -1].add(jnp.pi / 2), others])
    # A wave and its negative are one atom, so phases need only half a turn.
    phases = (atoms[:, -1] - matmul(atoms[:, :-1], center) + jnp.pi / 2) % jnp.pi - jnp.pi / 2
    return lax.optimization_barrier(atoms.at[:, -1].set(phases))


def _spectral_peaks(s: float, residual: Residual, inverse_half: Array, count: int) -> Array:
    """The frequencies of the largest local maxima of the binned residual's spectrum."""
    dimension = len(inverse_half)
    cells = CELLS[dimension]
    grid = jnp.zeros((cells,) * dimension, inverse_half.dtype)
    for term in residual:
        if term.operator is None:
            position = (term.points * inverse_half[None, :] + 1) * (cells / 2)
            index = jnp.clip(position.astype(jnp.int32), 0, cells - 1)
            largest = jnp.argmax(across_devices(jnp.sum(term.values**2, axis=0)))
            grid = grid.at[tuple(index.T)].add(term.weights * term.values[:, largest])
    # Padding to twice the size puts a sample within the main lobe of every peak.
    power = jnp.abs(jnp.fft.rfftn(across_devices(grid), (2 * cells,) * dimension))
    whole = np.indices(power.shape, np.int16).reshape(dimension, -1).T
    frequencies = (
        jnp.asarray((whole + cells) % (2 * cells) - cells) * (np.pi / 2 * inverse_half)[None, :]
    )
    power = power * wave_heights(s, frequencies).reshape(power.shape) if s else power
    beside = (jnp.roll(power, shift, axis) for axis in range(dimension) for shift in (1, -1))
    is_peak = power >= functools.reduce(jnp.maximum, beside)
    return frequencies[lax.top_k(jnp.where(is_peak, power, 0).ravel(), count)[1]]
