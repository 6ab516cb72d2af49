"""Moving all the atoms at once: Levenberg-Marquardt steps, judged on points that are not fitted."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxnn.core.checks import epsilon, is_single, is_traced
from jaxnn.core.compilation import engine_jit
from jaxnn.core.keys import light_key
from jaxnn.core.linear_algebra import matmul, stable_cholesky
from jaxnn.core.memory import require_memory
from jaxnn.core.trees import either
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy.coefficients import projected
from jaxnn.greedy.gauss_newton import Model, gauss_newton
from jaxnn.problems.objective import Objective
from jaxnn.problems.problem import Problem

DEFAULT_STEPS = 80
# Past this many parameters, each step moves a random share of the atoms.
MOST_PARAMETERS = 3072
FIRST_DAMPING, LEAST_DAMPING = 0.1, 1e-5
MOMENTUM = 0.6
# A run ends after this many steps that take less than a hundredth off the validation error.
PATIENCE, CLEAR_GAIN = 10, 0.99**2
# It has settled after two lightly damped steps that each take less than this off the objective.
SLOW_GAIN, SETTLED_DAMPING = 0.05, 0.1
# A step may raise the squared validation error to this multiple of the best, on its way down.
DETOUR = 1.5


class Refinement(eqx.Module):
    """What stays fixed while atoms move. `steps` counts the trials, rejected ones included."""

    dictionary: Dictionary
    training: Objective
    validation: Objective
    steps: Int[Array, ""]
    key: PRNGKeyArray


class Refined(NamedTuple):
    """The best combination on the validation objective, with its squared errors there."""

    combination: Combination
    errors: Float[Array, " c"]
    improved: Bool[Array, ""]


class _Point(NamedTuple):
    combination: Combination
    value: Float[Array, ""]
    slope: Float[Array, "capacity p"]
    outer_slope: Float[Array, "capacity c"]


class _State(NamedTuple):
    best: Refined
    here: _Point
    model: Model
    model_is_stale: Bool[Array, ""]
    last_move: Float[Array, "capacity p"]
    damping: Float[Array, ""]
    step: Int[Array, ""]
    slow_steps: Int[Array, ""]
    last_gain_step: Int[Array, ""]
    last_gain_error: Float[Array, ""]
    done: Bool[Array, ""]


def rule_capacity(problem: Problem, capacity: int) -> int:
    """The width of a plain run with enough points for free atoms, which overfit sooner."""
    return capacity * (2 if problem.dimension == 2 else 4)


def require_room_to_refine(problem: Problem, capacity: int) -> None:
    """Refuse a refinement whose matrices and rules cannot fit."""
    unknowns = capacity + min(capacity * (problem.dimension + 1), MOST_PARAMETERS)
    per_row = 4 * (problem.dimension + 2) * (problem.order + 1)
    rules = per_row * problem.rows(rule_capacity(problem, capacity))
    require_memory(f"refining {capacity} neurons", 8 * unknowns**2 + 4096 * unknowns + rules)


def refined(
    task: Refinement,
    start: Combination,
    steps: Array,
    hasty: Array,
    watch: Callable[[Refined], None],
) -> tuple[Refined, Int[Array, ""]]:
    """`start`, or what validates better, and how many of the `steps` that took.

    A `hasty` run ends as soon as it settles. An eager run calls `watch` after each step.
    """
    if hasattr(task.training, "refined"):
        return _by_objective(task, start), steps
    state = _begin(task, start)
    step = lambda state: _step(task, state, steps, hasty)
    if is_traced(state):
        state = lax.while_loop(lambda state: ~state.done, step, state)
    while not is_traced(state) and not state.done:
        state = step(state)
        watch(state.best)
    return state.best, state.step


@engine_jit
def _by_objective(task: Any, start: Combination) -> Refined:
    """An objective that is no sum of squares moves the atoms itself."""
    best = task.training.refined(task.dictionary, start, task.validation, task.steps)
    return Refined(best, task.validation.squared_errors(task.dictionary, best), jnp.array(True))


@engine_jit
def _begin(task: Refinement, start: Combination) -> _State:
    """A state with no slope, so that the first step only solves for the coefficients."""
    errors = task.validation.squared_errors(task.dictionary, start)
    capacity, parameters = start.atoms.shape
    movers = min(capacity, max(MOST_PARAMETERS // parameters, 1))
    zeros = lambda *shape: jnp.zeros(shape, start.atoms.dtype)
    shapes = eqx.filter_eval_shape(
        gauss_newton, task.training, task.dictionary, start, jnp.arange(movers)
    )
    model = jax.tree.map(jnp.zeros_like, shapes)._replace(moving=jnp.arange(movers))
    here = _Point(start, zeros() + jnp.inf, zeros(capacity, parameters), 0 * start.coefficients)
    no, zero = jnp.array(False), jnp.zeros_like(task.steps)
    return _State(
        Refined(start, errors, no),
        here,
        model,
        no,
        here.slope,
        zeros() + FIRST_DAMPING,
        zero,
        zero,
        zero,
        errors.sum(),
        _is_exact(task, errors) | (start.count == 0),
    )


@engine_jit
def _step(task: Refinement, state: _State, steps: Array, hasty: Array) -> _State:
    with jax.default_matmul_precision("highest"):
        here = state.here
        model = lax.cond(state.model_is_stale, lambda: _model(task, state), lambda: state.model)
        move, predicted = _damped_move(model, here, state.damping)
        there = _point(task, here.combination, move + MOMENTUM * state.last_move)
        errors = task.validation.squared_errors(task.dictionary, there.combination)

    error, best_error = errors.sum(), state.best.errors.sum()
    first = state.step == 0
    accepted = first | ((there.value < here.value) & (error < DETOUR * best_error))
    agreement = jnp.where(first, 0.5, (here.value - there.value) / predicted)
    # Lowering the damping straight after a rejection would mostly bring another.
    eased = (agreement > 0.7) & state.model_is_stale
    factor = jnp.where(eased, 1 / 3, jnp.where(agreement > 0.25, 1, 2))
    damping = jnp.maximum(state.damping * jnp.where(accepted, factor, 3), LEAST_DAMPING)
    best = either(
        error < best_error, Refined(there.combination, errors, jnp.array(True)), state.best
    )

    step, gained = state.step + 1, error < CLEAR_GAIN * state.last_gain_error
    last_gain_step = jnp.where(gained, step, state.last_gain_step)
    shares = -(-len(move) // len(model.moving))
    stalled = (step - last_gain_step >= PATIENCE * shares) | ~jnp.any(there.slope != 0)
    # Slow steps under heavy damping are crossing a ridge, and may well speed up again.
    slow = accepted & ~first & (here.value - there.value < SLOW_GAIN / shares * here.value)
    slow_steps = jnp.where(slow, state.slow_steps + 1, jnp.where(accepted, 0, state.slow_steps))
    settled = hasty & (slow_steps >= 2) & (damping <= SETTLED_DAMPING)
    moved = there.combination.atoms - here.combination.atoms
    return _State(
        best,
        either(accepted, there, here),
        model,
        accepted,
        jnp.where(accepted & (agreement > 0.25) & (shares == 1), moved, 0),
        damping,
        step,
        slow_steps,
        last_gain_step,
        jnp.where(gained, error, state.last_gain_error),
        stalled | settled | (step >= steps) | _is_exact(task, best.errors),
    )


def _model(task: Refinement, state: _State) -> Model:
    at, moving = state.here.combination, state.model.moving
    if len(moving) < len(at.atoms):
        key = jax.random.fold_in(light_key(task.key), state.step)
        draws = jax.random.uniform(key, at.in_use.shape)
        moving = jnp.argsort(draws - at.in_use)[: len(moving)]
    return gauss_newton(task.training, task.dictionary, at, moving)


def _damped_move(model: Model, here: _Point, damping: Array) -> tuple[Array, Array]:
    """The step, and a lower bound on what the model says it takes off the objective."""
    # The term that Gauss-Newton leaves out is about |residual| times each atom's size.
    residual = jnp.sqrt(jnp.where(jnp.isfinite(here.value), jnp.abs(here.value), 0))
    penalty = jnp.tile(damping * residual * model.sizes, len(model.tangents))
    slope = jnp.sum(model.tangents * here.slope[None, model.moving], axis=2).ravel() / 2
    if model.offsets is not None:
        # Rounding leaves some residual inside the span, which large coefficients would magnify.
        own = jnp.tile(here.combination.coefficients[model.moving], (len(model.tangents), 1))
        slope += jnp.sum(own * matmul(model.offsets, here.outer_slope), axis=1) / 2
    move = -cho_solve((stable_cholesky(model.matrix + jnp.diag(penalty)), False), slope)
    rows = jnp.sum(model.tangents * move.reshape(len(model.tangents), -1, 1), axis=0)
    return jnp.zeros_like(here.slope).at[model.moving].set(rows), -jnp.vdot(move, slope)


def _point(task: Refinement, old: Combination, move: Array) -> _Point:
    """The moved atoms with their best coefficients, and the objective with its slope there."""
    dictionary, used = task.dictionary, old.in_use[:, None]
    # Spare slots hold zeros, where `normalised` need have no derivative.
    safe = lambda atoms: jnp.where(used, atoms, old.atoms[:1])
    placed = lambda atoms: jnp.where(used, dictionary.normalised(safe(atoms)), 0)
    moved = dataclasses.replace(old, atoms=placed(old.atoms + move))
    if dictionary.needs_all_digits:  # The old coefficients would be far worse than none.
        moved = dataclasses.replace(moved, coefficients=0 * old.coefficients)
    new = projected(task.training, dictionary, moved, _needs_all_digits(task))

    def value(atoms: Array, coefficients: Array) -> Array:
        at = Combination(placed(atoms), coefficients, new.count)
        return task.training.squared_errors(dictionary, at).sum()

    total, slopes = jax.value_and_grad(value, (0, 1))(new.atoms, new.coefficients)
    return _Point(new, total, *slopes)


def _needs_all_digits(task: Refinement) -> bool:
    """Whether the atoms come too near to dependence for one Gram matrix to give coefficients."""
    return is_single() or task.dictionary.needs_all_digits or task.training.dimension == 1


def _is_exact(task: Refinement, errors: Array) -> Array:
    return (errors <= epsilon(errors.dtype) ** 1.7 * task.validation.squared_norms()).all()
