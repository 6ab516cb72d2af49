"""The compiled loop: a chunk of optimiser steps, with validation and NaN checks between them."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int, UInt32

from jaxnn.core.devices import on_every_device, split_by_rows
from jaxnn.core.keys import mixed
from jaxnn.core.status import Outcome
from jaxnn.training.batches import Cursor, next_batch
from jaxnn.training.constraints import path_norm, within_budget
from jaxnn.training.examples import Examples
from jaxnn.training.losses import Loss
from jaxnn.training.parameters import draws_random_numbers
from jaxnn.training.weak_jit import weak_jit

# The most steps in one call. It fixes the length of the record, so `steps` never recompiles.
CHUNK = 4096


class Carry(NamedTuple):
    """What a step changes."""

    parameters: Any
    optimizer: Any
    cursor: Cursor
    step: Int[Array, ""]


class Progress(NamedTuple):
    """A run between steps. `best` is the best of the scheduled validations, if there are any."""

    carry: Carry
    seed: UInt32[Array, ""]
    best: Any
    best_loss: Float[Array, ""]
    best_step: Int[Array, ""]
    validation_loss: Float[Array, ""]
    outcome: Int[Array, ""]


class Record(NamedTuple):
    """The loss before each step of a chunk and the validation loss after it, or else NaN."""

    loss: Float[Array, " CHUNK"]
    validation_loss: Float[Array, " CHUNK"]


class Task(eqx.Module):
    """What stays fixed during a run. A `patience` of zero stands for the default rule."""

    fixed: Any
    optimizer: Any
    loss: Loss
    examples: Examples
    validation: Examples | None
    l1_bound: Array | None
    path_penalty: Array | None
    validate_every: Int[Array, ""]
    patience: Int[Array, ""]
    batch_size: int | None = eqx.field(static=True)
    mesh: Mesh | None = eqx.field(static=True)


@weak_jit
def chunk(task: Task, start: Progress, end: Int[Array, ""]) -> tuple[Progress, Record]:
    """Go on to step `end`, at most CHUNK away, unless the run stops first."""
    first = start.carry.step

    def segment(loop: tuple[Progress, Record, Array, Array]) -> Any:
        """Steps up to the next validation. If they fail, the next pass repeats fewer of them."""
        before, record, end, _ = loop
        step, every = before.carry.step, task.validate_every
        unmeasured = jnp.isnan(before.validation_loss) & (task.validation is not None)
        stop = jnp.where(unmeasured, 0, jnp.minimum(end, (step // every + 1) * every))
        carry, losses, finite = _steps(task, before, record.loss, first, stop)
        after = _validated(task, before._replace(carry=carry))
        slot = jnp.where(carry.step > first, carry.step - first - 1, CHUNK)
        slot = jnp.where(finite & (carry.step % every == 0), slot, CHUNK)
        measured = record.validation_loss.at[slot].set(after.validation_loss, mode="drop")
        failed = before._replace(outcome=jnp.int32(Outcome.NOT_FINITE))
        after = lax.cond(finite, lambda: after, lambda: failed)
        end = jnp.where(finite, end, carry.step - 1)
        go_on = (after.carry.step < end) & (after.outcome != Outcome.NO_IMPROVEMENT.value)
        return after, Record(losses, measured), end, go_on

    blank = jnp.full(CHUNK, jnp.nan, start.best_loss.dtype)
    loop = (start, Record(blank, blank), end, start.outcome == Outcome.RUNNING.value)
    progress, record, *_ = lax.while_loop(lambda loop: loop[3], segment, loop)
    taken = jnp.arange(CHUNK) < progress.carry.step - first
    record = record._replace(loss=jnp.where(taken, record.loss, jnp.nan))
    return on_every_device(task.mesh, (progress, record))


def _steps(
    task: Task, progress: Progress, losses: Array, first: Array, stop: Array
) -> tuple[Carry, Array, Array]:
    """The carry at step `stop`, and whether all is finite there; or at the first step that is not.

    Keeping each step's parameters in case the next fails would cost a copy every step.
    """

    def step(loop: tuple[Carry, Array, Array]) -> tuple[Carry, Array, Array]:
        before, losses, _ = loop
        carry, value = _step(task, before, progress.seed)
        losses = lax.dynamic_update_index_in_dim(
            losses, value.astype(losses.dtype), (before.step - first).astype(jnp.uint32), 0
        )
        return carry, losses, jnp.isfinite(value)

    running = lambda loop: loop[2] & (loop[0].step < stop)
    carry, losses, finite = lax.while_loop(running, step, (progress.carry, losses, jnp.array(True)))
    value = _objective(task, carry, progress.seed)[0](carry.parameters)
    zeros = [jnp.sum(0 * leaf) for leaf in jax.tree.leaves((value, carry.parameters))]
    all_finite = finite & jnp.isfinite(jnp.stack(zeros)).all()
    return carry._replace(step=carry.step - ~finite), losses, all_finite


def _objective(task: Task, carry: Carry, seed: Array) -> tuple[Any, Cursor]:
    """The loss of the parameters on the next batch, and the cursor after that batch."""
    batch, cursor, key = task.examples, carry.cursor, None
    if task.batch_size is not None:
        rows, cursor = next_batch(cursor, seed, len(batch.x), task.batch_size)
        batch = batch.rows(split_by_rows(task.mesh, rows))
    batch = split_by_rows(task.mesh, batch)
    if draws_random_numbers(task.fixed):
        key = jax.random.fold_in(jax.random.key(mixed(seed)), carry.step)

    def objective(parameters: Any) -> Array:
        network = eqx.combine(parameters, task.fixed)
        value = task.loss(network, *batch, key)
        if task.path_penalty is not None:
            value = value + task.path_penalty * path_norm(network)
        return value.astype(jnp.result_type(*jax.tree.leaves(parameters)))

    return objective, cursor


def _step(task: Task, carry: Carry, seed: Array) -> tuple[Carry, Array]:
    import optax  # Slow to import.

    objective, cursor = _objective(task, carry, seed)
    if _line_search_knows_the_gradient(task, carry.optimizer):
        differentiate = optax.value_and_grad_from_state(objective)
        value, slope = differentiate(carry.parameters, state=carry.optimizer)
    else:
        value, slope = jax.value_and_grad(objective)(carry.parameters)
    updates, state = optax.with_extra_args_support(task.optimizer).update(
        slope, carry.optimizer, carry.parameters, value=value, grad=slope, value_fn=objective
    )
    parameters = optax.apply_updates(carry.parameters, updates)
    if task.l1_bound is not None:
        parameters = within_budget(parameters, task.l1_bound)
    state = jax.tree.map(_in_dtype_of, state, carry.optimizer)
    return Carry(parameters, state, cursor, carry.step + 1), value


def _in_dtype_of(new: Any, old: Array) -> Array:
    return new if getattr(new, "dtype", None) == old.dtype else jnp.asarray(new, old.dtype)


def _line_search_knows_the_gradient(task: Task, state: Any) -> bool:
    """Whether the state holds the value and gradient at the point where the next step starts."""
    import optax

    changes = task.batch_size or task.l1_bound is not None or draws_random_numbers(task.fixed)
    found = [optax.tree.get_all_with_path(state, name) for name in ("value", "grad")]
    return not changes and all(len(each) == 1 and each[0][1] is not None for each in found)


def _validated(task: Task, progress: Progress) -> Progress:
    """`progress` with the validation loss of its parameters, which counts only on schedule.

    Where a run is cut into chunks or calls then has no effect on what follows.
    """
    if task.validation is None:
        return progress
    parameters, step = progress.carry.parameters, progress.carry.step
    network = eqx.nn.inference_mode(eqx.combine(parameters, task.fixed))
    held = split_by_rows(task.mesh, task.validation)
    loss = task.loss(network, *held, None).astype(progress.best_loss.dtype)
    loss = jnp.where(jnp.isnan(loss), jnp.inf, loss)
    scheduled = step % task.validate_every == 0
    improved = scheduled & (loss < progress.best_loss)
    best, best_loss, best_step = lax.cond(
        improved,
        lambda: (parameters, loss, step),
        lambda: (progress.best, progress.best_loss, progress.best_step),
    )
    patience = jnp.where(task.patience > 0, task.patience, jnp.maximum(best_step, 500))
    stalled = scheduled & (step - best_step >= patience)
    stalled &= progress.outcome == Outcome.RUNNING.value
    outcome = jnp.where(stalled, Outcome.NO_IMPROVEMENT.value, progress.outcome)
    return Progress(progress.carry, progress.seed, best, best_loss, best_step, loss, outcome)
