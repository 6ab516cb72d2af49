"""Running a stage at each of a dictionary's search scales, and keeping the best.

Steep atoms win single rounds, yet leave a rough residual that only more steep atoms remove. On an
analytic target a run confined to gentle atoms ends hundreds of times lower; on a front it loses.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxnn.core.checks import is_traced, to_device
from jaxnn.core.status import Outcome
from jaxnn.greedy.stage import Stage
from jaxnn.greedy.tracker import Tracker

ENDS_RACE = (Outcome.EXACT, Outcome.TOLERANCE_MET)


def best_run(stage: Stage, run: Callable[[Stage], Tracker]) -> Tracker:
    """The first run that meets the goal, or else the one with the least validation error."""
    scales = stage.dictionary.search_scales
    if not scales or not stage.method.projects:
        return run(stage)

    def at(scale: Array) -> Tracker:
        return run(dataclasses.replace(stage, dictionary=stage.dictionary.at_search_scale(scale)))

    if is_traced(stage):
        trackers = lax.map(at, to_device(scales))
        ended = (trackers.outcome == ENDS_RACE[0].value) | (trackers.outcome == ENDS_RACE[1].value)
        best = jnp.argmin(jnp.where(ended, -1, trackers.best_errors.sum(axis=1)))
        return jax.tree.map(lambda leaf: leaf[best], trackers)
    finished = []
    for scale in scales:
        finished.append(at(to_device(scale)))
        if int(finished[-1].outcome) in ENDS_RACE:
            return finished[-1]
    return min(finished, key=lambda tracker: jax.device_get(tracker.best_errors).sum())
