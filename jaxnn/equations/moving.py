"""Refinement for an energy: Levenberg-Marquardt steps that need nothing but inner products.

Those of `greedy.refinement` need residuals at points, and an error on other points at every step.
An energy has neither: it is no sum of squares, and estimating its error takes a solve.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float, Int

from jaxnn.core.checks import epsilon
from jaxnn.core.linear_algebra import diagonal, matmul, stable_cholesky
from jaxnn.core.trees import either
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy.gram import stabilising_shift
from jaxnn.greedy.refinement import MOMENTUM

MOST_PARAMETERS = 1536
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1.0, 1e-4, 1e5


class _Trial(NamedTuple):
    """Atoms with their best coefficients, and the Gauss-Newton model in those that are `moving`."""

    combination: Combination
    value: Float[Array, ""]
    held_out: Float[Array, ""]
    moving: Int[Array, " m"]
    matrix: Float[Array, "p*m p*m"]
    descent: Float[Array, " p*m"]


def moved(energy: Any, dictionary: Dictionary, start: Combination, judge: Any, steps: Array) -> Any:
    """`start` after that many trial steps. Those kept lower `energy`, and any `judge`."""
    capacity, parameters = start.atoms.shape
    movers = min(capacity, max(MOST_PARAMETERS // parameters, 1))

    def attempt(state: tuple[Any, ...]) -> tuple[Any, ...]:
        step, here, last_move, damping = state
        sizes = jnp.sqrt(jnp.abs(diagonal(here.matrix)).reshape(parameters, -1).mean(axis=0))
        ridge = jnp.tile(
            damping * sizes * sizes.sum() / jnp.minimum(start.count, movers), parameters
        )
        factor = stable_cholesky(here.matrix + jnp.diag(ridge))
        move = cho_solve((factor, False), here.descent).reshape(parameters, -1).T
        move = (MOMENTUM * last_move).at[here.moving].add(move)
        atoms = dictionary.normalised(here.combination.atoms + move)
        atoms = jnp.where(start.in_use[:, None], atoms, 0)
        moving = (step * movers + jnp.arange(movers)) % capacity
        there = _point(energy, dictionary, atoms, start.count, moving, judge)
        kept = (there.value < here.value) & (there.held_out <= here.held_out)
        here = either(kept, there, here)
        damping = jnp.maximum(
            damping * jnp.where(kept, 0.7, 3).astype(damping.dtype), LEAST_DAMPING
        )
        return step + 1, here, jnp.where(kept & (movers == capacity), move, 0), damping

    # The first trial has no model to move by: it measures the atoms as they are.
    zeros = lambda *shape: jnp.zeros(shape, start.atoms.dtype)
    unknowns, unknown = movers * parameters, zeros() + jnp.inf
    moving = jnp.arange(movers) + 0 * steps
    here = _Trial(start, unknown, unknown, moving, zeros(unknowns, unknowns), zeros(unknowns))
    state = (0 * steps, here, zeros(capacity, parameters), zeros() + FIRST_DAMPING)
    going = lambda state: (state[0] < steps) & (state[3] < MOST_DAMPING)
    return lax.while_loop(going, attempt, state)[1].combination


def _point(
    energy: Any, dictionary: Dictionary, atoms: Array, count: Array, moving: Array, judge: Any
) -> _Trial:
    # Derivatives of atoms are differences of atoms, whose inner products are known. The step
    # balances the bias of the difference against the digits that it costs twice.
    (capacity, parameters), nudge = atoms.shape, epsilon(atoms.dtype) ** 0.25
    nudged = atoms[moving][None] + nudge * jnp.eye(parameters, dtype=atoms.dtype)[:, None, :]
    extended = jnp.concatenate([atoms, dictionary.normalised(nudged.reshape(-1, parameters))])
    owners = jnp.tile(moving, parameters)
    used = (jnp.arange(capacity) < count)[:, None]

    def split(rows: Array) -> tuple[Array, Array]:
        slopes = (rows[capacity:] - rows[owners]) / nudge
        return jnp.where(used, rows[:capacity], 0), jnp.where(used[owners], slopes, 0)

    upper, lower = split(energy.products(dictionary, extended))
    (gram, _), (mixed, corner) = split(upper.T), split(lower.T)
    loads, slope_loads = split(dictionary.correlate(extended, energy.terms))
    gram = energy.damped(gram, atoms, capacity)
    factor = stable_cholesky(gram + stabilising_shift(diagonal(gram)))
    solved = solve_triangular(factor, jnp.concatenate([loads, mixed], axis=1), trans="T")
    target, inside = solved[:, :1], solved[:, 1:]
    combination = Combination(atoms, solve_triangular(factor, target), count)
    weights = combination.coefficients[owners]
    return _Trial(
        combination,
        -jnp.sum(target**2),
        jnp.zeros((), atoms.dtype) if judge is None else judge.value(dictionary, combination)[0],
        moving,
        weights * (corner - matmul(inside.T, inside)) * weights.T,
        (weights * (slope_loads - matmul(inside.T, target)))[:, 0],
    )
