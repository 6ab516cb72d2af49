"""Periodic extensions of small Barron norm, from points y in [-1, 1]^d. This is host work."""

import functools
from typing import NamedTuple

import numpy as np

from jaxnn.sampling.strata import hilbert_index

# A longer period has slower waves for trends, but scattered fits cannot afford so many.
GRID_PERIOD, SCATTER_PERIOD = 6, 4
REWEIGHTINGS = 10
# The penalty is about C_0 + C_4 / bandwidth^4, which bounds the moments that ReLU^0..3 need.
PENALTY_POWER = 4


class Extension(NamedTuple):
    """A real function of that `period` on each axis, with zero frequency in the middle."""

    coefficients: np.ndarray
    period: float

    @property
    def frequencies(self) -> np.ndarray:
        """The frequencies along one axis."""
        count = len(self.coefficients)
        return 2 * np.pi / self.period * (np.arange(count) - count // 2)

    def __call__(self, y: np.ndarray) -> np.ndarray:
        def on_chunk(chunk: np.ndarray) -> np.ndarray:
            first, *rest = np.exp(1j * chunk.T[:, :, None] * self.frequencies)
            contract = functools.partial(np.einsum, "pj...,pj->p...")
            return functools.reduce(contract, rest, np.tensordot(first, self.coefficients, 1)).real

        return np.concatenate([on_chunk(chunk) for chunk in np.array_split(y, -(-len(y) // 256))])

    def pruned(self, allowed: float) -> "Extension":
        """Without the smallest coefficients, whose root sum of squares is below `allowed`."""
        sizes = np.abs(self.coefficients)
        sizes = np.maximum(sizes, np.flip(sizes))
        ordered = np.sort(sizes, axis=None)
        dropped = min(int(np.searchsorted(np.cumsum(ordered**2), allowed**2)), len(ordered) - 1)
        return Extension(np.where(sizes >= ordered[dropped], self.coefficients, 0), self.period)

    def real_waves(self) -> tuple[np.ndarray, np.ndarray]:
        """One of each pair of opposite frequencies, with its complex amplitude.

        They run along a Hilbert curve, so that strata of their list are compact sets.
        """
        flat, middle = self.coefficients.ravel(), self.coefficients.size // 2
        kept = np.append(middle, middle + 1 + np.flatnonzero(flat[middle + 1 :]))
        cells = np.unravel_index(kept, self.coefficients.shape)
        order = np.argsort(hilbert_index(cells, len(self.coefficients).bit_length()))
        amplitudes = flat[kept] * (2 - (kept == middle))
        return self.frequencies[np.column_stack(cells)][order], amplitudes[order]


def nodes(harmonics: int) -> np.ndarray:
    """Chebyshev points that resolve every wave up to that harmonic."""
    count = 8 * harmonics // GRID_PERIOD + 8
    return np.cos(np.pi * (np.arange(count) + 0.5) / count)


def extended_grid(values: np.ndarray, harmonics: int, tolerance: float) -> Extension:
    """From values on the tensor grid of `nodes`: each axis is extended to a uniform grid over the
    whole period, and an FFT does the rest."""
    y, frequencies = nodes(harmonics), 2 * np.pi / GRID_PERIOD * np.arange(harmonics + 1)[:, None]
    uniform = np.linspace(0, GRID_PERIOD, 2 * harmonics + 1, endpoint=False)
    on_nodes, on_period = (_waves(points[:, None], frequencies) for points in (y, uniform))
    extended = values
    for axis in range(values.ndim):
        lines = np.moveaxis(values, axis, 0).reshape(len(y), -1)
        # These few columns have the same inner products as all the lines together.
        lines = np.transpose(np.linalg.qr(lines.T, mode="r"))
        solver = _sparse_solver(
            on_nodes, frequencies, lines, np.eye(len(y)), tolerance, values.ndim
        )
        extended = np.tensordot(extended, solver, (0, 1)) @ on_period.T
    return Extension(np.fft.fftshift(np.fft.fftn(extended, norm="forward")), GRID_PERIOD)


def extended_scatter(
    y: np.ndarray, values: np.ndarray, harmonics: int, tolerance: float
) -> Extension:
    """From values at scattered points, with the harmonics in a ball."""
    shape = (2 * harmonics + 1,) * y.shape[1]
    cells = np.indices(shape).reshape(len(shape), -1).T - harmonics
    used = np.linalg.norm(cells, axis=1) < harmonics + 0.5
    used[: len(cells) // 2] = False
    frequencies = 2 * np.pi / SCATTER_PERIOD * cells[used]
    reduced = np.asarray(np.linalg.qr(np.column_stack([_waves(y, frequencies), values]), mode="r"))
    waves, values = reduced[:, :-1], reduced[:, -1:]
    cosines, sines = _sparse_solver(waves, frequencies, values, values, tolerance, 1).reshape(2, -1)
    coefficients = np.zeros(len(cells), complex)
    coefficients[used] = (cosines - 1j * sines) / 2
    return Extension((coefficients + coefficients[::-1].conj()).reshape(shape), SCATTER_PERIOD)


def _waves(y: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    angles = y @ frequencies.T
    return np.hstack([np.cos(angles), np.sin(angles)])


def _sparse_solver(
    waves: np.ndarray,
    frequencies: np.ndarray,
    values: np.ndarray,
    right: np.ndarray,
    tolerance: float,
    axes: int,
) -> np.ndarray:
    """The coefficients of `waves` for the columns of `right`, by the damped least squares that
    fits `values` to about the relative `tolerance` with a small weighted sum of amplitudes.

    Of `axes` such fits in a product, each one's C_0 multiplies the others' moments.
    """
    from scipy.linalg import qr, solve_triangular  # Slow to import.

    radii, count = np.linalg.norm(frequencies, axis=1), waves.shape[1]
    unit = np.linalg.norm(waves[:, 0])
    waves, target = waves / unit, values / (np.linalg.norm(values) or 1)

    def damped(spreads: np.ndarray, damping: float, right: np.ndarray) -> np.ndarray:
        spreads = np.tile(spreads, 2)
        below = damping * np.eye(count, count + right.shape[1])
        upper = qr(np.block([[waves * spreads, right], [below]]), mode="r")[0][:count]
        return spreads[:, None] * solve_triangular(upper[:, :count], upper[:, count:])

    # A first fit shows the function's bandwidth, |grad f| / |f|, and what cannot be fitted at all.
    cosines, sines = np.split(damped(1 / (1 + radii), 1e-3, target), 2)
    slopes = [waves @ np.vstack([w * sines, -w * cosines]) for w in frequencies.T[:, :, None]]
    bandwidth = 1.5 * axes**0.5 * max(float(np.linalg.norm(slopes)), 1)
    penalties = 1 + (radii / bandwidth) ** PENALTY_POWER
    residual = lambda coefficients: float(np.linalg.norm(waves @ coefficients - target))
    goal = max(tolerance / 3, 3 * residual(damped(1 / (1 + radii), tolerance / 8, target)))
    damping, coefficients = goal / 3, np.vstack([cosines, sines])
    for step in range(REWEIGHTINGS):
        amplitudes = np.hypot(*np.linalg.norm(coefficients, axis=1).reshape(2, -1))
        # The floor falls slowly, so that no wave is shut out before the others have settled.
        floor = 0.1 * (1e-2 * tolerance) ** (step / (REWEIGHTINGS - 1))
        spreads = np.sqrt((amplitudes + floor / penalties) / penalties)
        if step and residual(coefficients) > goal:
            damping *= max(goal / residual(coefficients), 0.3)
        coefficients = damped(spreads, damping, target if step < REWEIGHTINGS - 1 else right)
    return coefficients / unit
