"""The host's side of a greedy run: its stages, its progress and the final solve."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh
from jaxtyping import PRNGKeyArray

from jaxnn.core.checks import (
    device_flag,
    device_integer,
    is_traced,
)
from jaxnn.core.compilation import engine_jit
from jaxnn.core.devices import on_one_device
from jaxnn.core.gradients import without_gradient
from jaxnn.core.progress import progress_bar
from jaxnn.core.status import Outcome
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy import refined_stage, schedule
from jaxnn.greedy.coefficients import projected, with_gradient
from jaxnn.greedy.method import Method
from jaxnn.greedy.parallel import mesh_for, over_devices
from jaxnn.greedy.race import best_run
from jaxnn.greedy.refinement import require_room_to_refine, rule_capacity
from jaxnn.greedy.report import report
from jaxnn.greedy.solution import Solution
from jaxnn.greedy.stage import Stage, slices
from jaxnn.greedy.start import first_combination, polynomials_if_exact
from jaxnn.greedy.tracker import Tracker, reaches_goal
from jaxnn.problems.problem import Problem, Split

# Validation aims a little below rtol, so that the error on the test rule meets it too.
GOAL_MARGIN = 0.9


@engine_jit
def _on_all_data(mesh: Mesh | None, *arguments: Any) -> Combination:
    solve = lambda arguments, _: (None, projected(*arguments, False))
    return over_devices(mesh, solve, arguments, None)[1]


@dataclasses.dataclass
class Run:
    """The host's side of one call. It keeps the last record, so that Ctrl-C loses no work."""

    problem: Problem
    dictionary: Dictionary
    method: Method
    width: int
    rtol: jax.Array
    key: PRNGKeyArray
    refine: bool
    mesh: Mesh | None
    latest: tuple[Split, Tracker] | None = None
    stage: Stage | None = None

    @property
    def limit(self) -> int:
        return min(self.width, self.problem.most_neurons or self.width)

    def to_end(self, progress: bool | None, may_trace: bool) -> Solution:
        capacities = schedule.capacities(self.problem, self.limit, may_end_early=not may_trace)
        schedule.require_room(self.problem, capacities[-1])
        goal = GOAL_MARGIN * self.rtol
        with progress_bar(self.limit, " neurons", progress) as bar:
            for capacity, (split, final) in zip(capacities, self._splits(capacities), strict=True):
                if not may_trace and is_traced(split, goal):
                    raise TypeError("under jit, vmap or grad, pass neurons=: it sets array sizes")
                last = capacity == capacities[-1]
                while True:
                    tracker = self._run_stage(split, capacity, goal, bar)
                    if self.refine:
                        tracker = self._refine_stage(final, tracker, goal, progress)
                    if is_traced(tracker) or not self._may_stop(tracker, split, last):
                        break
                    solution = self._solution(final, tracker)
                    if self._confirms(solution, tracker) or tracker.best.count >= self.limit:
                        return solution
                    # The test rule saw an error that validation missed: aim lower.
                    goal = goal * GOAL_MARGIN * jnp.minimum(self.rtol / solution.relative_error, 1)
                    if not last or tracker.outcome == Outcome.EXACT:
                        break
        return self._solution(final, tracker)

    def _splits(self, capacities: list[int]) -> Iterator[tuple[Split, Split]]:
        """For each stage, the split that picks the atoms and the one that finishes them."""
        if not self.refine:
            return ((split, split) for split in self.problem.splits(capacities, self.key))
        require_room_to_refine(self.problem, capacities[-1])
        wider = [*capacities, rule_capacity(self.problem, capacities[-1])]
        return itertools.pairwise(self.problem.splits(wider, self.key))

    def _refine_stage(
        self, split: Split, tracker: Tracker, goal: jax.Array, progress: bool | None
    ) -> Tracker:
        def record(tracker: Tracker) -> None:
            self.latest = split, tracker

        def regrow(start: Combination, count: jax.Array, seed: jax.Array) -> Combination:
            assert self.stage is not None
            key = jax.random.fold_in(self.key, seed)
            stage = dataclasses.replace(self.stage, limit=count, goal=0 * self.stage.goal, key=key)
            *_, last = slices(stage, start.with_capacity(stage.capacity), None, device_flag(False))
            return last.best

        finished = refined_stage.refine_stage(
            self.dictionary, split, tracker, goal, self.key, progress, regrow, record
        )
        record(finished)
        return finished

    def so_far(self) -> Solution | None:
        if self.latest is None or is_traced(self.latest):
            return None
        split, tracker = self.latest
        tracker = dataclasses.replace(tracker, outcome=device_integer(Outcome.INTERRUPTED))
        return self._solution(split._replace(complete=None), tracker)

    def _may_stop(self, tracker: Tracker, split: Split, last: bool) -> bool:
        outcome = int(tracker.outcome)
        if outcome in (Outcome.NEURONS_USED, Outcome.BUDGET_TOO_SMALL, Outcome.NO_IMPROVEMENT):
            more_points = self.problem.rows(self.limit) > split.training.rows
            return not last and outcome == Outcome.NO_IMPROVEMENT and not more_points
        return True

    def _confirms(self, solution: Solution, tracker: Tracker) -> bool:
        if int(tracker.outcome) == Outcome.EXACT:
            return bool(solution.relative_error <= np.finfo(self.rtol.dtype).eps ** 0.5)
        return int(tracker.outcome) != Outcome.TOLERANCE_MET or bool(solution.success)

    def _run_stage(self, split: Split, capacity: int, goal: jax.Array, bar: Any) -> Tracker:
        limit, mesh = device_integer(min(self.limit, capacity)), mesh_for(split.training, self.mesh)
        stage = Stage(
            self.method, self.dictionary, *split[1:3], limit, goal, self.key, capacity, mesh
        )
        stage = self.stage = without_gradient(stage)
        if self.latest is None:
            start, tracker, same_rule = first_combination(stage, self.limit), None, False
        else:
            previous, tracker = self.latest
            start, same_rule = tracker.best, previous.validation is split.validation
        start = polynomials_if_exact(stage, start, self.limit)
        run = functools.partial(self._run_method, split, bar)
        tracker = best_run(run, stage, start, tracker, device_flag(same_rule))
        self.latest = split, tracker
        precise = self.method.more_precise(split.training, self.dictionary, capacity)
        if precise is None:
            return tracker
        stage, at_floor = dataclasses.replace(stage, method=precise), Outcome.PRECISION_FLOOR.value
        go_on = lambda: run(stage, tracker.best, tracker, device_flag(True))
        if is_traced(tracker):
            tracker = lax.cond(tracker.outcome == at_floor, go_on, lambda: tracker)
        elif int(tracker.outcome) == at_floor:
            tracker, self.stage = go_on(), stage
        self.latest = split, tracker
        return tracker

    def _run_method(
        self,
        split: Split,
        bar: Any,
        stage: Stage,
        start: Combination,
        earlier: Tracker | None,
        same_rule: jax.Array,
    ) -> Tracker:
        for tracker in slices(stage, start, earlier, same_rule):
            self.latest = split, tracker
            if not is_traced(tracker):
                bar.update(max(int(tracker.best.count) - bar.n, 0))
        return tracker

    def _solution(self, split: Split, tracker: Tracker) -> Solution:
        final = tracker.best
        if self.method.projects:
            if split.complete is not None:
                mesh = mesh_for(split.complete, self.mesh)
                final = on_one_device(_on_all_data(mesh, split.complete, self.dictionary, final))
            if is_traced(split):
                may_fill = reaches_goal(tracker.outcome)
                objective, limit = split.complete or split.training, device_integer(self.limit)
                final = with_gradient(objective, self.dictionary, final, may_fill, limit, self.key)
        return report(split, self.dictionary, final, tracker, self.rtol, self.width)
