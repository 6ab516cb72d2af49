"""Locating a few plane waves exactly, by moving all their frequencies at once.

Nearby waves bias each other's spectral peaks, so one-at-a-time searches never find them. These
Levenberg-Marquardt steps project out each wave's phase as well as its size, and solve by QR. They
run on a few hundred points, which is enough because only a nearly exact fit is of use.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from jaxnn.core.checks import epsilon
from jaxnn.core.linear_algebra import matmul, padded_to
from jaxnn.core.trees import either
from jaxnn.dictionaries.dictionary import Combination
from jaxnn.dictionaries.ridge_terms import apply_to_ridges
from jaxnn.dictionaries.terms import Term
from jaxnn.dictionaries.wave_pencil import least_squares, pencil_frequencies
from jaxnn.dictionaries.wave_search import wave_pairs
from jaxnn.networks.activations import Cosine

POINTS = 256
MOST_STEPS = 100
# Steps end when this many have not halved the squared error.
PATIENCE = 25
# Waves less than a period apart trap the steps, which then start again from a matrix pencil.
RESTARTS, HIGHEST_DIMENSION = 2, 3
# The waves move only if that leaves less than this share of the squared error.
CLEAR_GAIN = 0.1


class _Fit(NamedTuple):
    frequencies: Float[Array, "n d"]
    used: Int[Array, ""]
    amplitudes: Float[Array, " 2n"]
    basis: Float[Array, "rows 2n"]
    residual: Float[Array, " rows"]


class _Descent(NamedTuple):
    fit: _Fit
    damping: Float[Array, ""]
    steps: Int[Array, ""]
    last_gain: Int[Array, ""]
    mark: Float[Array, ""]


def polished_waves(terms: tuple[Term, ...], waves: Combination) -> Combination:
    """Waves that fit the one output of `terms` far better, or else `waves`."""
    dimension = waves.atoms.shape[1] - 1
    few = jax.tree.map(lambda leaf: leaf[: POINTS * max(dimension // 2, 1)], terms)
    polish = _Polish.of(few, len(waves.atoms))
    # With its own phase fixed, each wave is one column: the fit that the others must beat.
    fixed = jnp.concatenate([apply_to_ridges(Cosine(), waves.atoms, term) for term in few])
    before = polish.target[: len(fixed)] - polish.roots * matmul(fixed, waves.coefficients[:, 0])
    restarts = RESTARTS if dimension <= HIGHEST_DIMENSION and fixed.dtype == np.float64 else 0

    def attempt(state: tuple[int, _Fit, _Fit]) -> tuple[int, _Fit, _Fit]:
        number, last, best = state
        start = last.frequencies, last.used
        if restarts:
            anew = lambda: pencil_frequencies(terms, *start, waves.count)
            start = lax.cond(number > 0, anew, lambda: start)
        last = polish.descended(*start)
        return number + 1, last, either(_error(last) < _error(best), last, best)

    # A frequency of zero is a saddle, which no step would leave.
    noise = np.random.default_rng(0).normal(size=(len(waves.atoms), dimension))
    first = polish.fitted(waves.atoms[:, :-1] + 1e-3 * noise.astype(fixed.dtype), waves.count)
    unfinished = lambda state: (state[0] <= restarts) & ~polish.is_exact(state[2])
    best = lax.while_loop(unfinished, attempt, (0, first, first))[2]
    return either(_error(best) < CLEAR_GAIN * jnp.sum(before**2), _waves(best, waves), waves)


class _Polish(NamedTuple):
    """Least squares for waves with free phases. `target` has a spare row to damp each column."""

    terms: tuple[Term, ...]
    roots: Float[Array, " N"]
    target: Float[Array, " N+2n"]

    @classmethod
    def of(cls, terms: tuple[Term, ...], slots: int) -> "_Polish":
        roots = jnp.concatenate([jnp.sqrt(term.weights) for term in terms])
        target = roots * jnp.concatenate([term.values[:, 0] for term in terms])
        return cls(terms, roots, padded_to(target, len(roots) + 2 * slots))

    def columns(self, frequencies: Array, count: Array) -> Array:
        used = jnp.tile(jnp.arange(len(frequencies)) < count, 2)[None, :]
        return jnp.where(used, self.roots[:, None] * wave_pairs(frequencies, self.terms), 0)

    def fitted(self, frequencies: Array, count: Array) -> _Fit:
        matrix = self.columns(frequencies, count)
        damping = epsilon(matrix.dtype) ** 0.8 * jnp.linalg.norm(matrix)
        identity = jnp.eye(matrix.shape[1], dtype=matrix.dtype)
        basis, factor = jnp.linalg.qr(jnp.concatenate([matrix, damping * identity]))
        inside = matmul(self.target, basis)
        residual = self.target - matmul(basis, inside)
        return _Fit(frequencies, count, solve_triangular(factor, inside), basis, residual)

    def is_exact(self, fit: _Fit) -> Bool[Array, ""]:
        return _error(fit) <= epsilon(self.roots.dtype) ** 1.45 * jnp.sum(self.target**2)

    def descended(self, frequencies: Array, count: Array) -> _Fit:
        def running(state: _Descent) -> Array:
            return (state.steps < jnp.minimum(state.last_gain + PATIENCE, MOST_STEPS)) & (
                state.damping < 1e6
            )

        first, zero = self.fitted(frequencies, count), jnp.array(0)
        start = _Descent(first, jnp.asarray(0.1, self.roots.dtype), zero, zero, _error(first))
        return lax.while_loop(running, self._step, start).fit

    def _step(self, state: _Descent) -> _Descent:
        fit, (slots, dimension) = state.fit, state.fit.frequencies.shape

        def slopes(axis: Array) -> Array:
            columns = lambda frequencies: self.columns(frequencies, fit.used)
            tangent = jnp.broadcast_to(axis, fit.frequencies.shape)
            parts = jax.jvp(columns, (fit.frequencies,), (tangent,))[1] * fit.amplitudes[None, :]
            return (parts[:, :slots] + parts[:, slots:]).T

        rows = jax.vmap(slopes)(jnp.eye(dimension, dtype=self.roots.dtype))
        sizes = jnp.tile(jnp.sqrt(jnp.sum(rows**2, axis=2).mean(axis=0)), dimension)
        rows = jnp.pad(rows.reshape(dimension * slots, -1), ((0, 0), (0, 2 * slots)))
        rows = rows - matmul(matmul(rows, fit.basis), fit.basis.T)
        penalty = state.damping * jnp.linalg.norm(fit.residual) * sizes
        damped = jnp.hstack([rows, jnp.diag(jnp.sqrt(jnp.where(penalty > 0, penalty, 1)))])
        move = least_squares(damped.T, fit.residual)
        trial = self.fitted(fit.frequencies + move.reshape(dimension, slots).T, fit.used)
        better = _error(trial) < _error(fit)
        fit, steps = either(better, trial, fit), state.steps + 1
        gain = either(_error(fit) < state.mark / 2, (steps, _error(fit)), state[3:])
        return _Descent(fit, state.damping * jnp.where(better, 1 / 4, 4), steps, *gain)


def _error(fit: _Fit) -> Array:
    return jnp.sum(fit.residual**2)


def _waves(fit: _Fit, like: Combination) -> Combination:
    """The fit's waves from the largest down, without those that it has no use for."""
    cosine, sine = fit.amplitudes.reshape(2, -1)
    sizes = jnp.hypot(cosine, sine)
    order = jnp.argsort(-sizes)
    count = jnp.sum(sizes > epsilon(sizes.dtype) ** 0.75 * sizes.max(), dtype=like.count.dtype)
    atoms = jnp.column_stack([fit.frequencies, -jnp.arctan2(sine, cosine)])[order]
    used = dataclasses.replace(like, count=count).in_use[:, None]
    return Combination(jnp.where(used, atoms, 0), jnp.where(used, sizes[order, None], 0), count)
