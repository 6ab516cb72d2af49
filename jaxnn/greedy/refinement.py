"""Moving all the atoms at once: Levenberg-Marquardt steps, judged on points that are not fitted."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxnn.core.checks import epsilon, float_dtype, is_traced
from jaxnn.core.keys import light_key
from jaxnn.core.linear_algebra import stable_cholesky
from jaxnn.core.memory import require_memory
from jaxnn.core.progress import progress_bar
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy.coefficients import projected
from jaxnn.greedy.gauss_newton import Model, gauss_newton
from jaxnn.networks.activations import ReLU
from jaxnn.problems.objective import Objective
from jaxnn.problems.problem import Problem

T = TypeVar("T")

DEFAULT_STEPS = 60
# Free atoms have more unknowns to overfit with, so they get the rules of a run this much wider.
MORE_POINTS = 4
# Past this many parameters, each step moves a random share of the atoms.
MOST_PARAMETERS = 3072
FIRST_DAMPING, LEAST_DAMPING = 0.3, 1e-5
MOMENTUM = 0.6
# A run ends after this many steps that take less than a hundredth off the validation error.
PATIENCE, CLEAR_GAIN = 10, 0.99**2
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


class _State(NamedTuple):
    best: Refined
    here: _Point
    model: Model
    model_is_stale: Bool[Array, ""]
    last_move: Float[Array, "capacity p"]
    damping: Float[Array, ""]
    step: Int[Array, ""]
    last_gain_step: Int[Array, ""]
    last_gain_error: Float[Array, ""]
    done: Bool[Array, ""]


def require_room_to_refine(problem: Problem, capacity: int) -> None:
    """Refuse a refinement whose matrices and rules cannot fit."""
    unknowns = capacity + min(capacity * (problem.dimension + 1), MOST_PARAMETERS)
    per_row = 4 * (problem.dimension + 2) * (problem.order + 1)
    rules = per_row * problem.rows(MORE_POINTS * capacity)
    require_memory(f"refining {capacity} neurons", 8 * unknowns**2 + 4096 * unknowns + rules)


def refined(
    task: Refinement,
    start: Combination,
    progress: bool | None,
    record: Callable[[Refined], None] = lambda best: None,
) -> Refined:
    """`start`, or what validates better. An eager run hands each step's best to `record`."""
    arrays, static = eqx.partition((task, start), eqx.is_inexact_array)
    task, start = eqx.combine(lax.stop_gradient(arrays) if is_traced(arrays) else arrays, static)
    state = _begin(task, start)
    if is_traced(state):
        return lax.while_loop(lambda state: ~state.done, lambda s: _step(task, s), state).best
    with progress_bar(int(task.steps), " refining steps", progress) as bar:
        while not state.done:
            state = _step(task, state)
            record(state.best)
            bar.update()
    return state.best


@eqx.filter_jit
def _begin(task: Refinement, start: Combination) -> _State:
    """A state with no slope, so that the first step only solves for the coefficients."""
    errors = task.validation.squared_errors(task.dictionary, start)
    capacity, parameters = start.atoms.shape
    movers = min(capacity, max(MOST_PARAMETERS // parameters, 1))
    zeros = lambda *shape: jnp.zeros(shape, start.atoms.dtype)
    model = Model(jnp.arange(movers), zeros(*[movers * parameters] * 2), zeros(movers))
    here = _Point(start, zeros() + jnp.inf, zeros(capacity, parameters))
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
        errors.sum(),
        _is_exact(task, errors) | (start.count == 0),
    )


@eqx.filter_jit
def _step(task: Refinement, state: _State) -> _State:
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
    factor = jnp.where(agreement > 0.7, 1 / 3, jnp.where(agreement > 0.25, 1, 2))
    damping = jnp.maximum(state.damping * jnp.where(accepted, factor, 3), LEAST_DAMPING)
    best = _either(
        error < best_error, Refined(there.combination, errors, jnp.array(True)), state.best
    )

    step, gained = state.step + 1, error < CLEAR_GAIN * state.last_gain_error
    last_gain_step = jnp.where(gained, step, state.last_gain_step)
    shares = -(-len(move) // len(model.moving))
    stalled = (step - last_gain_step >= PATIENCE * shares) | ~jnp.any(there.slope != 0)
    moved = there.combination.atoms - here.combination.atoms
    return _State(
        best,
        _either(accepted, there, here),
        model,
        accepted,
        jnp.where(accepted & (agreement > 0.25) & (shares == 1), moved, 0),
        damping,
        step,
        last_gain_step,
        jnp.where(gained, error, state.last_gain_error),
        stalled | (step >= task.steps) | _is_exact(task, best.errors),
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
    parameters = here.slope.shape[1]
    # The term that Gauss-Newton leaves out is about |residual| times each atom's size.
    residual = jnp.sqrt(jnp.where(jnp.isfinite(here.value), jnp.abs(here.value), 0))
    penalty = jnp.tile(damping * residual * model.sizes, parameters)
    slope = here.slope[model.moving].T.ravel() / 2
    move = -cho_solve((stable_cholesky(model.matrix + jnp.diag(penalty)), False), slope)
    full = jnp.zeros_like(here.slope).at[model.moving].set(move.reshape(parameters, -1).T)
    return full, -jnp.vdot(move, slope)


def _point(task: Refinement, old: Combination, move: Array) -> _Point:
    """The moved atoms with their best coefficients, and the objective with its slope there."""
    dictionary, used = task.dictionary, old.in_use[:, None]
    # Spare slots hold zeros, where `normalised` need have no derivative.
    safe = lambda atoms: jnp.where(used, atoms, old.atoms[:1])
    placed = lambda atoms: jnp.where(used, dictionary.normalised(safe(atoms)), 0)
    moved = dataclasses.replace(old, atoms=placed(old.atoms + move))
    new = projected(task.training, dictionary, moved, _needs_all_digits(task))

    def value(atoms: Array) -> Array:
        at = dataclasses.replace(new, atoms=placed(atoms))
        return task.training.squared_errors(dictionary, at).sum()

    return _Point(new, *jax.value_and_grad(value)(new.atoms))


def _needs_all_digits(task: Refinement) -> bool:
    """Only ReLU^k atoms in several dimensions stay far enough apart for one float64 Gram matrix."""
    kinked = isinstance(getattr(task.dictionary, "activation", None), ReLU)
    return not (kinked and task.training.dimension > 1 and float_dtype().itemsize == 8)


def _is_exact(task: Refinement, errors: Array) -> Array:
    return (errors <= epsilon(errors.dtype) ** 1.7 * task.validation.squared_norms()).all()


def _either(condition: Array, new: T, old: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)
