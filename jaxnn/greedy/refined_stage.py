"""What `refine=True` adds to a stage of a greedy run."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import device_integer, is_traced
from jaxnn.core.gradients import without_gradient
from jaxnn.core.progress import progress_bar
from jaxnn.dictionaries.dictionary import Dictionary
from jaxnn.greedy.exchange import Regrow, refined_with_exchanges
from jaxnn.greedy.method import Method
from jaxnn.greedy.refinement import DEFAULT_STEPS, Refined, Refinement
from jaxnn.greedy.schedule import capacity_for
from jaxnn.greedy.tracker import Tracker, reaches_goal
from jaxnn.networks.slopes import require_slope
from jaxnn.problems.objective import Assessment, Objective
from jaxnn.problems.problem import Split


def require_refinable(refine: Any, dictionary: Dictionary, method: Method, dimension: int) -> None:
    """Refuse `refine` where it is not a flag, or could not keep its promise."""
    if not isinstance(refine, bool | np.bool_):
        raise TypeError(f"refine must be True or False, got {refine!r:.80}")
    if not refine:
        return
    require_slope(getattr(dictionary, "activation", None), "refine=True")
    if dictionary.atom_count(dimension) is not None:
        raise ValueError("refine=True moves atoms, and those of a finite dictionary cannot move")
    if not method.projects:
        raise ValueError(
            f"refine=True solves for the coefficients by least squares, which "
            f"{type(method).__name__} does not, and would break any budget on them: use "
            "OrthogonalGreedy(), or pass the result to jaxnn.refine"
        )


def refine_stage(
    dictionary: Dictionary,
    split: Split,
    tracker: Tracker,
    goal: Array,
    key: PRNGKeyArray,
    progress: bool | None,
    regrow: Regrow,
    record: Callable[[Tracker], None],
) -> Tracker:
    """`tracker` with its best atoms refined on `split`. An eager run calls `record` on the way."""
    start = tracker.best
    if not is_traced(start) and capacity_for(int(start.count)) < len(start.atoms):
        start = start.with_capacity(capacity_for(int(start.count)))
    steps = device_integer(DEFAULT_STEPS)
    task = Refinement(dictionary, split.training, split.validation, steps, key)
    noted = lambda best: _noted(tracker, best, dictionary, split.validation, goal)
    refill = lambda *arguments: regrow(*arguments).with_capacity(len(start.atoms))
    with progress_bar(DEFAULT_STEPS, " refining steps", progress) as bar:

        def watch(best: Refined) -> None:
            record(noted(best))
            bar.update()

        return noted(refined_with_exchanges(*without_gradient((task, start, goal)), refill, watch))


@eqx.filter_jit
def _noted(
    tracker: Tracker, best: Refined, dictionary: Dictionary, validation: Objective, goal: Array
) -> Tracker:
    """The record with `best` in the place of its best round."""
    capacity = len(tracker.best.atoms)
    judged = validation.in_norm(dictionary, best.combination, best.errors)
    judged, goal = jax.lax.stop_gradient((judged, goal))
    final = best.combination.with_capacity(capacity)
    after = tracker.reopened(capacity, jnp.array(False))
    after = after.after(final, Assessment(*judged, best.errors.sum()), goal, final.count)
    ends = reaches_goal(after.outcome)
    return dataclasses.replace(after, outcome=jnp.where(ends, after.outcome, tracker.outcome))
