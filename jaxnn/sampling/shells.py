"""A survey of where a Fourier transform has its mass, shell by shell."""

import math
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from jaxnn.core.checks import float_dtype, is_traced, to_device
from jaxnn.core.functions import traceable
from jaxnn.core.memory import require_memory
from jaxnn.sampling.seeds import sobol_seeds

SHELLS, DIRECTIONS = 2048, 256
MOST_COPIES = 64
# The second survey keeps the shells within this factor of the largest, for some moment up to 8.
NEGLIGIBLE, HIGHEST_MOMENT = 1e-12, 8


class Shells(eqx.Module):
    """Shells of equal width `step` in log |w|, and the logarithm of their relative masses.

    `decay` is the power of |w| at which the masses fall. `rotations` turn one direction into as
    many as it takes to find the mass on a sphere.
    """

    log_radii: Float[Array, " shells"]
    log_masses: Float[Array, " shells"]
    rotations: Float[Array, "copies d d"]
    step: float = eqx.field(static=True)
    decay: float = eqx.field(static=True)


def transform_at(transform: Callable, frequencies: Float[Array, "n d"]) -> Complex[Array, " n"]:
    """The transform at each row."""
    if not callable(transform):
        raise TypeError(f"transform must be a function of one frequency, got {transform!r:.80}")

    def parts(frequency: Array) -> Array:
        value = jnp.asarray(transform(frequency))
        if value.size != 1:
            raise ValueError(f"transform must return one number, got shape {value.shape}")
        return jnp.stack([value.real, value.imag]).ravel()

    values = traceable(parts, "transform")(frequencies)
    return jax.lax.complex(values[:, 0], values[:, 1])


def survey(transform: Callable, dimension: int) -> Shells:
    """Look at every scale, then again more finely at those that hold the mass."""
    require_memory(f"a transform in {dimension} dimensions", 8 * SHELLS * DIRECTIONS * dimension)
    at = jax.jit(lambda frequencies: transform_at(transform, frequencies))
    seeds = sobol_seeds(SHELLS * DIRECTIONS, dimension, jax.random.key(0))
    directions = np.asarray(seeds.directions).reshape(SHELLS, DIRECTIONS, dimension)

    def values_on(log_radii: np.ndarray, sign: int = 1) -> np.ndarray:
        within = (log_radii[1] - log_radii[0]) * ((np.arange(DIRECTIONS) + 0.5) / DIRECTIONS - 0.5)
        frequencies = sign * np.exp(log_radii[:, None] + within)[:, :, None] * directions
        values = at(to_device(frequencies.reshape(-1, dimension)))
        if is_traced(values):
            raise TypeError(
                "transform closes over a traced value, but it is surveyed on the host: build the "
                "spectrum outside jit, and vary it by a factor, shifted or stretched"
            )
        return _without_overflow(np.asarray(values, complex).reshape(SHELLS, -1), frequencies)

    widest = min(math.log(np.finfo(float_dtype()).max) / 5, 32)
    log_radii = np.linspace(-widest, widest, SHELLS)
    sizes = np.abs(values_on(log_radii))
    logs = _log_masses(sizes, log_radii, dimension)
    decay = _decay(sizes, logs, log_radii)
    if decay <= 0 or logs[0] > logs.max() + math.log(1e-3):
        raise ValueError(
            "transform is not integrable: its mass does not fall off towards "
            f"{'high' if decay <= 0 else 'low'} frequencies, between {math.exp(-widest):.0e} and "
            f"{math.exp(widest):.0e}"
        )
    tilted = logs + min(decay, HIGHEST_MOMENT) * log_radii
    kept = [np.flatnonzero(part > part.max() + math.log(NEGLIGIBLE)) for part in (logs, tilted)]
    low, high = log_radii[np.clip([kept[0][0] - 2, kept[1][-1] + 2], 0, SHELLS - 1)]
    log_radii = np.linspace(low, high, SHELLS)
    values = values_on(log_radii)
    if np.abs(values_on(log_radii, -1) - values.conj()).max() > 1e-3 * np.abs(values).max():
        raise ValueError(
            "transform is not that of a real function: its value at -w must be the complex "
            "conjugate of its value at w"
        )
    sizes = np.abs(values)
    logs = _log_masses(sizes, log_radii, dimension)
    rotations = to_device(_rotations(_copies(sizes, logs), dimension))
    # Lending some mass to the neighbours covers edges that fall inside a shell.
    padded = np.pad(logs, 1, constant_values=-np.inf)
    logs = np.logaddexp.reduce([padded[:-2] - 2, logs, padded[2:] - 2])
    step = float(log_radii[1] - log_radii[0])
    return Shells(to_device(log_radii), to_device(logs - logs.max()), rotations, step, decay)


def _without_overflow(values: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Zero for values such as inf * 0 at extreme frequencies; any other NaN is an error."""
    bad = ~np.isfinite(values)
    values = np.where(bad, 0, values)
    occupied = np.flatnonzero(np.abs(values).max(axis=1))
    first, last = occupied[[0, -1]] if len(occupied) else (0, SHELLS)
    inside = np.argwhere(bad[first + 1 : last])
    if len(inside):
        frequency = frequencies[first + 1 + inside[0, 0], inside[0, 1]]
        raise ValueError(f"transform is not finite at w = {frequency.tolist()}")
    if not len(occupied):
        raise ValueError(
            "transform is zero at every frequency tried; for point masses use jaxnn.PlaneWaves"
        )
    return values


def _log_masses(sizes: np.ndarray, log_radii: np.ndarray, dimension: int) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(sizes.mean(axis=1)) + dimension * log_radii


def _decay(sizes: np.ndarray, logs: np.ndarray, log_radii: np.ndarray) -> float:
    """The slope of the last shells, less a margin; infinite if the transform ends abruptly."""
    last = np.flatnonzero(np.isfinite(logs))[-1]
    if last < SHELLS - 1 and sizes[last].max() > np.finfo(float_dtype()).tiny ** 0.7:
        return math.inf
    tail = np.isfinite(logs) & (log_radii > log_radii[last] - 6)
    if tail.sum() < 8:
        return math.inf
    # Straight on the scale of the whole tail, or steeper at its end as for a Gaussian.
    slope = -np.polyfit(log_radii[tail], logs[tail], 1)[0]
    end = tail & (log_radii > log_radii[last] - 0.25)
    if end.sum() > 2 and -np.polyfit(log_radii[end], logs[end], 1)[0] > max(2 * slope, 30):
        return math.inf
    return round(float(slope), 1) - 0.05


def _copies(sizes: np.ndarray, logs: np.ndarray) -> int:
    """How many directions make the mean size over them vary by under a half."""
    used = np.isfinite(logs)
    relative = sizes[used] / sizes[used].max(axis=1, keepdims=True)
    variances = relative.var(axis=1) / relative.mean(axis=1) ** 2
    variance = np.average(variances, weights=np.exp(logs[used] - logs.max()))
    return int(np.clip(np.ceil(4 * variance), 1, MOST_COPIES))


def _rotations(copies: int, dimension: int) -> np.ndarray:
    if dimension == 2:
        angles = np.pi * np.arange(copies) / copies
        cosines, sines = np.cos(angles), np.sin(angles)
        return np.stack([cosines, sines, -sines, cosines], axis=1).reshape(-1, 2, 2)
    random = np.random.default_rng(0).standard_normal((copies - 1, dimension, dimension))
    return np.concatenate([np.eye(dimension)[None], np.linalg.qr(random).Q])
