"""Finding the construction for an activation, from its values."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.core.trigonometry import TURN
from jaxnn.networks.activations import AbstractActivation, Cosine, ReLU
from jaxnn.sampling.construction import Construction, CosineConstruction, difference_stencil
from jaxnn.sampling.general import BoundedConstruction, DecayingConstruction, PeriodicConstruction
from jaxnn.sampling.relu import ReLUConstruction

REACH, STEP = 1024, 1 / 256
HIGHEST_DIFFERENCE = 4
# A unit decays if its ends are below the first share of its peak. Tails are cut at the second.
DECAYED, NEGLIGIBLE = 1e-4, 1e-9

Unit = Callable[[np.ndarray], np.ndarray]


@functools.lru_cache(32)
def construction_for(activation: AbstractActivation) -> Construction:
    """The construction of fastest rate, and then of fewest neurons to a unit, that applies."""
    if isinstance(activation, ReLU):
        return ReLUConstruction(0, activation.k)
    if isinstance(activation, Cosine):
        return CosineConstruction(0)
    if _is_polynomial(functools.partial(_difference, activation, 0)):
        raise ValueError(
            "the activation is a polynomial, so its networks are polynomials of the same degree "
            "and cannot approximate other functions: use one such as jaxnn.ReLU(2) or jaxnn.Tanh()"
        )
    # Midpoints, so that jumps at round numbers fall between them.
    grid = np.arange(-REACH + STEP / 2, REACH, STEP)
    bounded = None
    for order in range(HIGHEST_DIFFERENCE + 1):
        unit = functools.partial(_difference, activation, order)
        values = unit(grid)
        outer = np.abs(values[np.abs(grid) > 0.9 * REACH]).max()
        if outer < DECAYED * np.abs(values).max():
            return _decaying(order, grid, values)
        if not 0 < outer <= 1.05 * np.abs(values[np.abs(grid) < REACH / 4]).max():
            continue
        frequency = _strongest_frequency(grid, values)
        if periodic := _periodic(order, unit, frequency):
            return periodic
        candidates = np.append(np.geomspace(1 / 8, 32, 25), frequency)
        bounded = bounded or BoundedConstruction(order, grid, values, candidates)
    if bounded is None:
        raise ValueError(
            f"the activation grows too fast to sample: neither it nor a difference of its shifts, "
            f"up to order {HIGHEST_DIFFERENCE}, is bounded on [-{REACH}, {REACH}]"
        )
    return bounded


def _difference(activation: AbstractActivation, order: int, t: np.ndarray) -> np.ndarray:
    """The difference of that order in float64, and zero where it is only rounding."""
    shifts, factors = difference_stencil(order)
    with jax.enable_x64(True), jax.ensure_compile_time_eval():
        rows = [np.asarray(activation(jnp.asarray(t + shift)), np.float64) for shift in shifts]
    if rows[0].shape != t.shape:
        raise ValueError(
            f"the activation must act on each entry, but it took shape {t.shape} to {rows[0].shape}"
        )
    if not (finite := np.isfinite(rows).all(axis=0)).all():
        raise ValueError(
            f"the activation is not finite near t = {t[~finite][np.abs(t[~finite]).argmin()]:.6g}; "
            "sampling needs one that is finite everywhere and grows no faster than a polynomial"
        )
    values = factors @ rows
    return np.where(np.abs(values) > 1e-15 * (np.abs(factors) @ np.abs(rows)), values, 0)


def _is_polynomial(function: Unit) -> bool:
    from scipy.fft import dct  # Slow to import.

    nodes = np.cos(np.pi * (np.arange(256) + 0.5) / 256)
    values = function(np.outer([1, 32, REACH], nodes).ravel()).reshape(3, -1)
    series = np.abs(dct(values))
    return bool((series[:, 32:].max(axis=1) <= 1e-13 * series.max(axis=1)).all())


def _decaying(order: int, grid: np.ndarray, values: np.ndarray) -> DecayingConstruction:
    sizes = np.abs(values) / np.abs(values).max()
    middle = float(np.average(grid, weights=sizes**2))
    edges = np.append(0, np.geomspace(4 * STEP, 2 * REACH, 192))
    heights = np.zeros(len(edges))
    # Each value counts one step further out, so that the bound also holds between grid points.
    np.maximum.at(heights, np.searchsorted(edges, np.abs(grid - middle) + STEP) - 1, sizes)
    heights = np.maximum.accumulate(heights[::-1])[::-1]
    heights = heights[heights > NEGLIGIBLE]
    frequencies = TURN * np.fft.rfftfreq(len(grid), STEP)
    transforms = np.fft.rfft(values) * STEP * np.exp(-1j * frequencies * grid[0])
    strength = np.abs(transforms) * np.sqrt(frequencies)
    bins = np.append(np.geomspace(1, len(grid) // 16, 96).astype(int), strength.argmax())
    bins = np.unique(bins[strength[bins] > 1e-3 * strength.max()])
    return DecayingConstruction(
        order, middle, edges[: len(heights) + 1], heights, frequencies[bins], transforms[bins]
    )


def _strongest_frequency(grid: np.ndarray, values: np.ndarray) -> float:
    window = np.exp(-((grid / (REACH / 6)) ** 2) / 2)
    sizes = np.abs(np.fft.rfft(window * (values - np.average(values, weights=window))))
    return float(np.pi / REACH * max(int(sizes.argmax()), 1))


def _periodic(order: int, unit: Unit, frequency: float) -> PeriodicConstruction | None:
    """The construction, if the unit repeats after a few periods of roughly this frequency."""
    nodes = (np.arange(2**16) + 0.5) / 2**16 - 0.5
    # The phase that the harmonic gains between two distant windows corrects its frequency.
    t, window = 240 / frequency * nodes, np.exp(-((12 * nodes) ** 2) / 2)
    for distance in (min(100 / frequency, 100), 1e3, 3e4):
        left, right = (
            (window * unit(t + shift)) @ np.exp(-1j * frequency * (t + shift))
            for shift in (-distance, distance)
        )
        frequency += float(np.angle(right * left.conjugate())) / (2 * distance)
    here = unit(t)
    for harmonic in range(1, 9):
        period = harmonic * TURN / frequency
        gaps = (np.abs(unit(t + repeats * period) - here).mean() for repeats in (1, 101))
        if all(gap < 1e-3 * np.std(here) for gap in gaps):
            coefficient = np.mean(unit(period * nodes) * np.exp(-1j * frequency * period * nodes))
            return PeriodicConstruction(order, period, frequency, complex(coefficient))
    return None
