"""What the relaxed and pure methods share: each step moves along one atom, and solves nothing."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.linear_algebra import diagonal
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Residual
from jaxnn.greedy.method import Method
from jaxnn.problems.objective import Objective

T = TypeVar("T")

CANDIDATES = 36
# Validation costs as much as this many atoms' steps, so long runs take several steps a round.
ATOMS_PER_STEP = 32


class Iterate(eqx.Module):
    """An approximation u with its residual."""

    combination: Combination
    residual: Residual

    def moved(
        self,
        objective: Objective,
        dictionary: Dictionary,
        kept: Float[Array, " c"],
        atom: Float[Array, " p"],
        added: Float[Array, " c"],
    ) -> "Iterate":
        """kept * u + added * atom. An atom that is already there takes no new slot."""
        old = self.combination
        same = (old.atoms == atom[None, :]).all(axis=1) & old.in_use
        slot = jnp.where(same.any(), jnp.argmax(same), old.count)
        combination = Combination(
            old.atoms.at[slot].set(atom),
            (kept[None, :] * old.coefficients).at[slot].add(added),
            old.count + (~same.any() & (added != 0).any()),
        )
        alone = objective.residual(dictionary, Combination(atom[None], added[None], jnp.array(1)))
        residual = tuple(
            new.with_values(new.values + kept[None, :] * (before.values - target.values))
            for new, before, target in zip(alone, self.residual, objective.terms, strict=True)
        )
        return Iterate(combination, residual)


def several_steps(
    step: Callable[[T, PRNGKeyArray], T], state: T, count: Array, room: Array, key: PRNGKeyArray
) -> T:
    """`state` after a round's worth of `step(state, key)`, given the `count` of atoms so far."""
    steps = jnp.minimum(count // ATOMS_PER_STEP + 1, room)
    return lax.fori_loop(0, steps, lambda i, state: step(state, jax.random.fold_in(key, i)), state)


def squared_error(objective: Objective, residual: Residual) -> Float[Array, " c"]:
    """|r|^2 for each output."""
    return dataclasses.replace(objective, terms=residual).squared_norms()


class PureGreedy(Method):
    """Matching pursuit: add <r, h> h for the normalised atom h that correlates most.

    Earlier coefficients never change. It is here for comparison: `OrthogonalGreedy` is far more
    accurate for the same atoms.
    """

    def start(
        self, objective: Objective, dictionary: Dictionary, start: Combination, capacity: int
    ) -> Iterate:
        return Iterate(start.with_capacity(capacity), objective.residual(dictionary, start))

    def step(
        self,
        objective: Objective,
        dictionary: Dictionary,
        state: Iterate,
        room: Array,
        key: PRNGKeyArray,
    ) -> Iterate:
        def one(state: Iterate, key: PRNGKeyArray) -> Iterate:
            atoms = dictionary.propose(state.residual, state.combination, CANDIDATES, key)
            squares = diagonal(objective.gram(dictionary, atoms))[:, None]
            correlations = dictionary.correlate(atoms, state.residual)
            coefficients = jnp.where(squares > 0, correlations / squares, 0)
            best = jnp.argmax(jnp.sum(coefficients * correlations, axis=1))
            kept = jnp.ones_like(coefficients[best])
            return state.moved(objective, dictionary, kept, atoms[best], coefficients[best])

        return several_steps(one, state, state.combination.count, room, key)

    def combination(self, state: Iterate) -> Combination:
        return state.combination
