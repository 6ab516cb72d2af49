"""The compiled loop of one stage: rounds of a method at one capacity on one rule."""

import dataclasses
import functools
import time
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxnn.core.checks import device_integer, is_traced
from jaxnn.core.compilation import engine_jit
from jaxnn.core.devices import on_one_device
from jaxnn.core.keys import light_key
from jaxnn.core.progress import paced
from jaxnn.core.status import Outcome
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy.method import Method
from jaxnn.greedy.parallel import over_devices
from jaxnn.greedy.tracker import Tracker
from jaxnn.problems.objective import Objective

MOST_ROUNDS_A_SLICE = 256


class Stage(eqx.Module):
    """What stays fixed while a stage runs. Only `capacity` and shapes select the compiled code."""

    method: Method
    dictionary: Dictionary
    training: Objective
    validation: Objective
    limit: Int[Array, ""]
    goal: Float[Array, ""]
    key: PRNGKeyArray
    capacity: int = eqx.field(static=True)
    mesh: Mesh | None = eqx.field(static=True, default=None)

    def recorded(self, state: Any, tracker: Tracker) -> Tracker:
        """`tracker` after it has seen `state`."""
        current = self.method.combination(state)
        assessment = self.validation.assess(
            self.dictionary, current, getattr(state, "factor", None)
        )
        tracker = tracker.after(current, assessment, self.goal, self.limit)
        outcome = self.method.outcome(self.training, state, tracker.outcome).astype(jnp.int32)
        return dataclasses.replace(tracker, outcome=outcome)


@engine_jit
def begin(
    stage: Stage, start: Combination, tracker: Tracker | None, same_rule: Bool[Array, ""]
) -> tuple[Any, Tracker]:
    """The method's state on this stage's rule, going on from `start`."""
    return over_devices(stage.mesh, _begin, (stage, start, tracker, same_rule), None)


def _begin(fixed: tuple[Stage, Combination, Tracker | None, Array], _: None) -> tuple[Any, Tracker]:
    stage, start, tracker, same_rule = fixed
    with jax.default_matmul_precision("highest"):
        state = stage.method.start(stage.training, stage.dictionary, start, stage.capacity)
        tracker = (tracker or Tracker.before(start)).reopened(stage.capacity, same_rule)
        return state, stage.recorded(state, tracker)


@functools.partial(engine_jit, donate="all-except-first")
def advance(fixed: tuple[Stage, Tracker, Int[Array, ""]], state: Any) -> tuple[Any, Tracker]:
    """Run until the stage ends or that many rounds have passed. It uses `state` up."""
    return over_devices(fixed[0].mesh, _advance, fixed, state)


def _advance(fixed: tuple[Stage, Tracker, Array], state: Any) -> tuple[Any, Tracker]:
    stage, tracker, rounds = fixed
    last_round = tracker.rounds + rounds

    def running(carry: tuple[Any, Tracker]) -> Array:
        return (carry[1].outcome == Outcome.RUNNING.value) & (carry[1].rounds < last_round)

    def one_round(carry: tuple[Any, Tracker]) -> tuple[Any, Tracker]:
        state, tracker = carry
        room = stage.limit - tracker.counts[tracker.rounds - 1]
        key = jax.random.fold_in(light_key(stage.key), tracker.rounds + stage.capacity**2)
        state = stage.method.step(stage.training, stage.dictionary, state, room, key)
        return state, stage.recorded(state, tracker)

    with jax.default_matmul_precision("highest"):
        return lax.while_loop(running, one_round, (state, tracker))


def slices(
    stage: Stage, start: Combination, earlier: Tracker | None, same_rule: jax.Array
) -> Iterator[Tracker]:
    """The record after each slice of rounds, up to the end of the stage."""
    state, tracker = begin(stage, start, earlier, same_rule)
    if is_traced(state, tracker):
        tracker = advance((stage, tracker, device_integer(len(tracker.counts))), state)[1]
    tracker, rounds = on_one_device(tracker), 2
    yield tracker
    while not is_traced(tracker) and int(tracker.outcome) == Outcome.RUNNING:
        began = time.perf_counter()
        state, tracker = advance((stage, tracker, device_integer(rounds)), state)
        tracker = jax.block_until_ready(on_one_device(tracker))
        yield tracker
        rounds = paced(rounds, time.perf_counter() - began, MOST_ROUNDS_A_SLICE)
