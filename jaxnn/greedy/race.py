"""Running a stage at each of a dictionary's search scales, and keeping the best.

Steep atoms win single rounds, yet leave a rough residual that only more steep atoms remove. On an
analytic target a run confined to gentle atoms ends hundreds of times lower; on a front it loses.
"""

import dataclasses
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnn.core.checks import device_flag, is_traced, to_device
from jaxnn.core.compilation import engine_jit
from jaxnn.dictionaries.dictionary import Combination
from jaxnn.greedy.schedule import SMALLEST_CAPACITY
from jaxnn.greedy.stage import Stage
from jaxnn.greedy.tracker import Tracker, reaches_goal

Run = Callable[[Stage, Combination, Tracker | None, Bool[Array, ""]], Tracker]
POLISHING_POINTS = 1024


class _Heat(eqx.Module):
    """One run. A run that `continues` starts from the polished result of the one before."""

    scale: Float[Array, ""]
    limit: Int[Array, ""]
    continues: Bool[Array, ""]


def best_run(
    run: Run, stage: Stage, start: Combination, earlier: Tracker | None, same_rule: Array
) -> Tracker:
    """The first run that meets the goal, or else the one with the least validation error."""
    scales = stage.dictionary.search_scales
    if not scales or not stage.method.projects:
        return run(stage, start, earlier, same_rule)
    no, yes = device_flag(False), device_flag(True)
    heats = [_Heat(to_device(scale), stage.limit, no) for scale in scales]
    polishes = stage.dictionary.polishes and earlier is None and stage.training.outputs == 1
    if polishes:
        # The last scale goes first, with a halt to polish while the atoms are still few.
        free, few = heats.pop().scale, jnp.minimum(stage.limit, SMALLEST_CAPACITY)
        heats[:0] = [_Heat(free, few, no), _Heat(free, stage.limit, yes)]
    blank = _blank(start, earlier, same_rule, stage.capacity)

    def after(before: Tracker, heat: _Heat) -> tuple[Tracker, Tracker]:
        resumed = lambda: (_polished(stage, before.best), before, yes)
        afresh = lambda: (start, blank, same_rule)
        if polishes and is_traced(heat):
            origin = lax.cond(heat.continues, resumed, afresh)
        else:
            origin = resumed() if polishes and heat.continues else afresh()
        dictionary = stage.dictionary.at_search_scale(heat.scale)
        tracker = run(dataclasses.replace(stage, dictionary=dictionary, limit=heat.limit), *origin)
        return tracker, tracker

    if is_traced(stage):
        trackers = lax.scan(after, blank, jax.tree.map(lambda *parts: jnp.stack(parts), *heats))[1]
        trackers = jax.tree.map(lambda leaf: leaf[polishes:], trackers)
        ended = reaches_goal(trackers.outcome)
        best = jnp.argmin(jnp.where(ended, -jnp.inf, trackers.best_merit))
        return jax.tree.map(lambda leaf: leaf[best], trackers)
    finished = [blank]
    for heat in heats:
        finished.append(after(finished[-1], heat)[0])
        if reaches_goal(np.asarray(finished[-1].outcome)):
            return finished[-1]
    return min(finished[1 + polishes :], key=lambda tracker: float(tracker.best_merit))


@eqx.filter_jit
def _blank(start: Combination, earlier: Tracker | None, same_rule: Array, capacity: int) -> Tracker:
    """The record that every run starts from, with the shapes of one that has ended."""
    return (earlier or Tracker.before(start)).reopened(capacity, same_rule)


@engine_jit
def _polished(stage: Stage, found: Combination) -> Combination:
    terms = stage.training.thinned(POLISHING_POINTS).terms
    return stage.dictionary.polished(terms, found.with_capacity(SMALLEST_CAPACITY))
