"""The orthogonal greedy method: project the target onto all the atoms chosen so far."""

import math
from typing import Any, Literal

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import float_dtype, is_single, whole_number
from jaxnn.core.memory import memory_limit
from jaxnn.core.status import Outcome
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy.columns import ColumnSpan
from jaxnn.greedy.gram import GramSpan
from jaxnn.greedy.method import Method
from jaxnn.greedy.selection import select
from jaxnn.greedy.span import Span
from jaxnn.problems.objective import Objective

SPANS: dict[str, type[ColumnSpan | GramSpan]] = {"columns": ColumnSpan, "gram": GramSpan}
SMALL_BASIS = 2**20
# A round adds at most one atom for this many that are already there.
ATOMS_PER_NEW_ATOM = 6
CANDIDATES = 64


class OrthogonalGreedy(Method):
    """Adds a block of atoms a round, chosen by the error that each would remove.

    `textbook=True` starts from nothing and adds one atom a round, the candidate of largest plain
    correlation. `candidates` sets how many atoms are scored in a round. `span` is "columns" or
    "gram"; by default a large float64 run starts on a Gram factor, and moves to columns if it runs
    out of digits and they fit in a third of the memory limit. An equation's exact integrals
    bring their own span, whatever `span` says.
    """

    textbook: bool = eqx.field(static=True)
    candidates: int | None = eqx.field(static=True)
    span: str | None = eqx.field(static=True)

    def __init__(
        self,
        *,
        textbook: bool = False,
        candidates: int | None = None,
        span: Literal["columns", "gram"] | None = None,
    ) -> None:
        if span is not None and span not in SPANS:
            raise ValueError(f'span must be "columns", "gram" or None, got {span!r}')
        self.textbook, self.span = bool(textbook), span
        self.candidates = None if candidates is None else whole_number("candidates", candidates, 8)

    @property
    def projects(self) -> bool:
        return True

    @property
    def starts_from_polynomials(self) -> bool:
        return not self.textbook

    def start(
        self, objective: Objective, dictionary: Dictionary, start: Combination, capacity: int
    ) -> Span:
        span: Any = (
            objective.preferred_span or self.span or _first_span(objective, dictionary, capacity)
        )
        return SPANS.get(span, span).of(objective, dictionary, start, capacity)

    def more_precise(
        self, objective: Objective, dictionary: Dictionary, capacity: int
    ) -> "OrthogonalGreedy | None":
        on_gram = _first_span(objective, dictionary, capacity) == "gram"
        if not on_gram or not self._may_move_to_columns(objective, capacity):
            return None
        return OrthogonalGreedy(textbook=self.textbook, candidates=self.candidates, span="columns")

    def outcome(self, objective: Objective, state: Span, outcome: Array) -> Array:
        if isinstance(state, GramSpan) and self._may_move_to_columns(objective, len(state.atoms)):
            hand_over = state.out_of_digits & (outcome == Outcome.RUNNING.value)
            unfinished = (outcome == Outcome.RUNNING.value) | (
                outcome == Outcome.NEURONS_USED.value
            )
            hand_over |= unfinished & state.is_limited_by_damping(objective)
            return jnp.where(hand_over, Outcome.PRECISION_FLOOR.value, outcome)
        return outcome

    def _may_move_to_columns(self, objective: Objective, capacity: int) -> bool:
        return not (self.span or objective.preferred_span) and _columns_fit(objective, capacity)

    def step(
        self,
        objective: Objective,
        dictionary: Dictionary,
        state: Span,
        room: Array,
        key: PRNGKeyArray,
    ) -> Span:
        capacity = len(state.atoms)
        count = self.candidate_count(capacity)
        width = 1 if self.textbook else min(_block_width(capacity), count // 2)
        residual = state.residual(objective, dictionary)
        atoms = objective.propose(dictionary, residual, state.combination(), count, key)
        candidates = state.score(objective, dictionary, atoms)
        # In few dimensions a fresh round rarely beats a block's weak picks; in many it does.
        weakest = {1: 0.015, 2: 0.015, 3: 0.05, 4: 0.05}.get(objective.dimension, 0.1)
        indices, worthwhile = select(candidates, width, not self.textbook, weakest)
        # The larger a run, the less its first picks matter.
        fewest = math.isqrt(capacity // 8)
        wanted = jnp.clip(state.count // ATOMS_PER_NEW_ATOM, fewest, room)
        return state.append(
            objective, dictionary, candidates, indices, jnp.minimum(worthwhile, wanted)
        )

    def candidate_count(self, capacity: int) -> int:
        """How many atoms a round scores."""
        return self.candidates or max(2 * _block_width(capacity), min(capacity, CANDIDATES))

    def combination(self, state: Span) -> Combination:
        return state.combination()


def _block_width(capacity: int) -> int:
    return min(max(capacity // 16, 8), 128)


def _columns_fit(objective: Objective, capacity: int) -> bool:
    return 3 * objective.rows * capacity * float_dtype().itemsize <= memory_limit()


def _first_span(objective: Objective, dictionary: Dictionary, capacity: int) -> str:
    """A Gram factor is twice as fast, so start with one unless it would soon run out of digits."""
    has_digits = not is_single() and objective.dimension > 1 and not dictionary.needs_all_digits
    worth_it = has_digits and objective.rows * capacity > SMALL_BASIS
    return "gram" if worth_it or not _columns_fit(objective, capacity) else "columns"
