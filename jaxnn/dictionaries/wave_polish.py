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
from jaxtyping import Array, Float

from jaxnn.core.checks import epsilon
from jaxnn.core.linear_algebra import matmul, padded_to
from jaxnn.dictionaries.dictionary import Combination
from jaxnn.dictionaries.ridge_terms import apply_to_ridges
from jaxnn.dictionaries.terms import Term
from jaxnn.networks.activations import Cosine

MOST_STEPS = 200
# Steps end when this many have not halved the squared error.
PATIENCE = 40
# The waves move only if that leaves less than this share of the squared error.
CLEAR_GAIN = 0.1


class _Fit(NamedTuple):
    frequencies: Float[Array, "n d"]
    amplitudes: Float[Array, " 2n"]
    basis: Float[Array, "rows 2n"]
    residual: Float[Array, " rows"]


def polished_waves(terms: tuple[Term, ...], waves: Combination) -> Combination:
    """Waves that fit the one output of `terms` far better, or else `waves`."""
    slots, dimension = len(waves.atoms), waves.atoms.shape[1] - 1
    roots = jnp.concatenate([jnp.sqrt(term.weights) for term in terms])
    unit = epsilon(roots.dtype)
    target = padded_to(
        roots * jnp.concatenate([t.values[:, 0] for t in terms]), len(roots) + 2 * slots
    )

    def columns(frequencies: Array) -> Array:
        """The cosines, and then the sines."""
        phases = np.repeat(np.array([0, -np.pi / 2], roots.dtype), slots)
        atoms = jnp.column_stack([jnp.tile(frequencies, (2, 1)), phases])
        values = jnp.concatenate([apply_to_ridges(Cosine(), atoms, term) for term in terms])
        return jnp.where(jnp.tile(waves.in_use, 2)[None, :], roots[:, None] * values, 0)

    def fitted(frequencies: Array) -> _Fit:
        matrix = columns(frequencies)
        damping = unit**0.8 * jnp.linalg.norm(matrix) * jnp.eye(2 * slots, dtype=roots.dtype)
        basis, factor = jnp.linalg.qr(jnp.concatenate([matrix, damping]))
        inside = matmul(target, basis)
        residual = target - matmul(basis, inside)
        return _Fit(frequencies, solve_triangular(factor, inside), basis, residual)

    def step(
        state: tuple[_Fit, Array, Array, Array, Array],
    ) -> tuple[_Fit, Array, Array, Array, Array]:
        fit, damping, number, last_gain, mark = state

        def slopes(axis: Array) -> Array:
            tangent = jnp.broadcast_to(axis, fit.frequencies.shape)
            parts = jax.jvp(columns, (fit.frequencies,), (tangent,))[1] * fit.amplitudes[None, :]
            return (parts[:, :slots] + parts[:, slots:]).T

        rows = jax.vmap(slopes)(jnp.eye(dimension, dtype=roots.dtype))
        sizes = jnp.tile(jnp.sqrt(jnp.sum(rows**2, axis=2).mean(axis=0)), dimension)
        rows = jnp.pad(rows.reshape(dimension * slots, -1), ((0, 0), (0, 2 * slots)))
        rows = rows - matmul(matmul(rows, fit.basis), fit.basis.T)
        penalty = jnp.where(sizes > 0, damping * jnp.linalg.norm(fit.residual) * sizes, 1)
        move = jnp.linalg.solve(
            matmul(rows, rows.T) + jnp.diag(penalty), matmul(rows, fit.residual)
        )
        trial = fitted(fit.frequencies + move.reshape(dimension, slots).T)
        better = _error(trial) < _error(fit)
        fit = jax.tree.map(lambda new, old: jnp.where(better, new, old), trial, fit)
        halved = _error(fit) < mark / 2
        return (
            fit,
            jnp.where(better, damping / 4, damping * 4),
            number + 1,
            jnp.where(halved, number, last_gain),
            jnp.where(halved, _error(fit), mark),
        )

    def running(state: tuple[_Fit, Array, Array, Array, Array]) -> Array:
        fit, damping, number, last_gain, _ = state
        going = (number < MOST_STEPS) & (number < last_gain + PATIENCE) & (damping < 1e6)
        return going & (_error(fit) > unit**1.8 * jnp.sum(target**2))

    first, zero = fitted(waves.atoms[:, :-1]), jnp.array(0)
    start = (first, jnp.asarray(0.1, roots.dtype), zero, zero, _error(first))
    last = lax.while_loop(running, step, start)[0]
    # With its own phase fixed, each wave is one column: the fit that the others must beat.
    fixed = jnp.concatenate([apply_to_ridges(Cosine(), waves.atoms, term) for term in terms])
    before = target[: len(roots)] - roots * matmul(fixed, waves.coefficients[:, 0])
    gained = _error(last) < CLEAR_GAIN * jnp.sum(before**2)
    return jax.tree.map(lambda new, old: jnp.where(gained, new, old), _waves(last, waves), waves)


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
