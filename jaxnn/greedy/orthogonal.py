"""The orthogonal greedy method: project the target onto all the atoms chosen so far."""

import os
from typing import Literal

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import float_dtype, whole_number
from jaxnn.core.memory import memory_limit
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy.columns import ColumnSpan
from jaxnn.greedy.gram import GramSpan
from jaxnn.greedy.method import Method
from jaxnn.greedy.selection import select
from jaxnn.greedy.span import Span
from jaxnn.problems.objective import Objective

K = lambda n, v: type(v)(os.environ.get(n, v))
SPANS = {"columns": ColumnSpan, "gram": GramSpan}
# A round adds at most one atom for this many that are already there.
ATOMS_PER_NEW_ATOM = K("GR", 6)


class OrthogonalGreedy(Method):
    """Adds a block of atoms a round, chosen by the error that each would remove.

    `textbook=True` starts from nothing and adds one atom a round, the candidate of largest plain
    correlation. `candidates` sets how many atoms are scored in a round. `span` is "columns" or
    "gram"; by default columns are used where they fit in a third of the memory limit.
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
        size = objective.rows * capacity * float_dtype().itemsize
        span = self.span or ("columns" if 3 * size <= memory_limit() else "gram")
        return SPANS[span].of(objective, dictionary, start, capacity)

    def step(
        self,
        objective: Objective,
        dictionary: Dictionary,
        state: Span,
        room: Array,
        key: PRNGKeyArray,
    ) -> Span:
        width = min(max(len(state.atoms) // K("BW", 16), 8), 128)
        count = self.candidates or max(int(K("CW", 3.0) * width), K("CM", 64))
        width = 1 if self.textbook else min(width, count // 2)
        residual = state.residual(objective, dictionary)
        atoms = dictionary.propose(residual, state.combination(), count, key)
        candidates = state.score(objective, dictionary, atoms)
        indices, worthwhile = select(candidates, width, by_reduction=not self.textbook)
        wanted = jnp.clip(state.count // ATOMS_PER_NEW_ATOM, 1, room)
        return state.append(objective, dictionary, candidates, indices, jnp.minimum(worthwhile, wanted))

    def combination(self, state: Span) -> Combination:
        return state.combination()
