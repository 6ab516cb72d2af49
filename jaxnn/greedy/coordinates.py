"""Restating a problem in the coordinates of a dictionary that has its own."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import epsilon, to_device
from jaxnn.dictionaries.dictionary import Dictionary
from jaxnn.dictionaries.terms import Term
from jaxnn.problems.objective import Objective
from jaxnn.problems.problem import Frame, Problem, Split

# Points within rounding of a multiple of this are taken to have been that multiple.
ROUND_NUMBER = 2.0**-6


def seen_by(dictionary: Dictionary, problem: Problem) -> Problem:
    """`problem` with its rules in the dictionary's coordinates; most have none of their own."""
    ones = to_device(np.ones(problem.dimension))
    if dictionary.coordinates(ones, ones) is None:
        return problem
    return _Restated(problem, dictionary)


class _Restated(Problem):
    problem: Problem
    dictionary: Dictionary

    @property
    def dimension(self) -> int:
        return self.problem.dimension

    @property
    def order(self) -> int:
        return self.problem.order

    @property
    def most_neurons(self) -> int | None:
        limits = (self.problem.most_neurons, self.dictionary.atom_count(self.dimension))
        return min((limit for limit in limits if limit is not None), default=None)

    def rows(self, capacity: int) -> int:
        return self.problem.rows(capacity)

    def splits(self, capacities: Sequence[int], key: PRNGKeyArray) -> Iterator[Split]:
        # One copy of each rule: a table is large, and the driver compares rules by identity.
        known: list[tuple[Objective, Objective]] = []

        def restated(part: Any, old: Frame, new: Frame) -> Any:
            if not isinstance(part, Objective):
                return part
            for original, copy in known:
                if part is original:
                    return copy
            earlier = tuple(term for _, copy in known for term in copy.terms)
            terms = tuple(
                self.dictionary.prepared(_moved(t, old, new), earlier) for t in part.terms
            )
            known.append((part, eqx.tree_at(lambda objective: objective.terms, part, terms)))
            return known[-1][1]

        for split in self.problem.splits(capacities, key):
            old = split.frame
            own = self.dictionary.coordinates(old.center, old.scale)
            center, scale = own or (old.center, old.scale)
            new = dataclasses.replace(old, center=center, scale=scale)
            known[:] = [pair for pair in known if any(pair[0] is part for part in split)]
            # The complete rule goes first, since the others may lie within it.
            parts = [restated(part, old, new) for part in reversed(split)]
            yield Split(*parts[::-1])._replace(frame=new)


@jax.jit
def _moved(term: Term, old: Frame, new: Frame) -> Term:
    x = _snapped(old.center[None, :] + old.scale[None, :] * term.points, old.center)
    restored = term.in_coordinates(old.center, 1 / old.scale)
    return dataclasses.replace(restored, points=x).in_coordinates(new.center, new.scale)


def _snapped(x: Array, center: Array) -> Array:
    """Whole numbers come back exactly, for atoms that compare with them or index by them."""
    nearest = jnp.round(x / ROUND_NUMBER) * ROUND_NUMBER
    rounding = 4 * epsilon(x.dtype) * (jnp.abs(x) + jnp.abs(center)[None, :])
    return jnp.where(jnp.abs(x - nearest) <= rounding, nearest, x)
