"""The relaxed greedy method: Frank-Wolfe steps in M times the convex hull of the atoms."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxnn.core.checks import positive_number, to_device
from jaxnn.core.status import Outcome
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy.budget import Pressure, within
from jaxnn.greedy.corrective import Corrected, proves_too_small
from jaxnn.greedy.method import Method
from jaxnn.greedy.stepwise import CANDIDATES, Iterate, several_steps, squared_error
from jaxnn.problems.objective import Objective


class RelaxedGreedy(Method):
    """Keeps sum |a_i| <= `l1_bound` for each output, with atoms as the dictionary defines them.

    A step is u <- (1 - t) u + t M h, for the atom +-h that correlates most and the best t in
    [0, 1]. If M = `l1_bound` is at least the variation norm of the target, the error after n steps
    is at most 2 M sup|h| / sqrt(n); if it is too small, the status says so.

    `corrective=True` solves for all the coefficients within the budget after each round, and drops
    the atoms that get none. It converges at about the rate of `OrthogonalGreedy`.
    """

    l1_bound: Float[Array, ""]
    corrective: bool = eqx.field(static=True)

    def __init__(self, l1_bound: Any, *, corrective: bool = False) -> None:
        self.l1_bound = to_device(positive_number("l1_bound", l1_bound))
        self.corrective = bool(corrective)

    def start(
        self, objective: Objective, dictionary: Dictionary, start: Combination, capacity: int
    ) -> "Relaxed | Corrected":
        if self.corrective:
            return Corrected.of(objective, dictionary, start, capacity)
        budget = self.l1_bound / objective.output_scale
        return Relaxed.of(objective, dictionary, start, capacity, budget)

    def step(
        self,
        objective: Objective,
        dictionary: Dictionary,
        state: "Relaxed | Corrected",
        room: Array,
        key: PRNGKeyArray,
    ) -> "Relaxed | Corrected":
        return state.after(objective, dictionary, self.l1_bound / objective.output_scale, room, key)

    def combination(self, state: "Relaxed | Corrected") -> Combination:
        return state.iterate.combination

    def outcome(self, objective: Objective, state: "Relaxed | Corrected", outcome: Array) -> Array:
        ended = (outcome == Outcome.NEURONS_USED.value) | (outcome == Outcome.NO_IMPROVEMENT.value)
        return jnp.where(ended & state.held_back.any(), Outcome.BUDGET_TOO_SMALL.value, outcome)


class Relaxed(eqx.Module):
    """The iterate u, with `held` = <r, u> and `energy` = <u, u>, which a line search needs."""

    iterate: Iterate
    held: Float[Array, " c"]
    energy: Float[Array, " c"]
    pressure: Pressure
    short_from_the_start: Bool[Array, " c"]

    @property
    def held_back(self) -> Bool[Array, " c"]:
        """Whether the budget is too small for each output."""
        return self.pressure.binds | self.short_from_the_start

    @classmethod
    def of(
        cls,
        objective: Objective,
        dictionary: Dictionary,
        start: Combination,
        capacity: int,
        budget: Array,
    ) -> "Relaxed":
        """The state at `start`, with room for `capacity` atoms."""
        residual = objective.residual(dictionary, start)
        held, load = (
            jnp.sum(start.coefficients * dictionary.correlate(start.atoms, terms), axis=0)
            for terms in (residual, objective.terms)
        )
        iterate = Iterate(start.with_capacity(capacity), residual)
        short = proves_too_small(objective, dictionary, start, budget)
        return cls(iterate, held, load - held, Pressure.none(held), short)

    def after(
        self,
        objective: Objective,
        dictionary: Dictionary,
        budget: Float[Array, " c"],
        room: Array,
        key: PRNGKeyArray,
    ) -> "Relaxed":
        """The state after one round."""
        one = lambda state, key: state._stepped(objective, dictionary, budget, key)
        return several_steps(one, self, self.iterate.combination.count, room, key)

    def _stepped(
        self, objective: Objective, dictionary: Dictionary, budget: Array, key: PRNGKeyArray
    ) -> "Relaxed":
        residual, held, energy = self.iterate.residual, self.held, self.energy
        atoms = dictionary.strongest(residual, self.iterate.combination, CANDIDATES, key)
        correlations = dictionary.correlate(atoms, residual)
        reaches = budget[None, :] * jnp.abs(correlations)
        best = jnp.argmax(reaches.sum(axis=1))

        # The step goes from u towards the vertex v = signed_budget * atom.
        atom, reach = atoms[best][None], reaches[best]
        signed_budget = jnp.sign(correlations[best]) * budget
        overlap = signed_budget * dictionary.correlate(atom, objective.terms)[0] - reach
        vertex = signed_budget**2 * objective.gram(dictionary, atom)[0, 0]
        distance = vertex - 2 * overlap + energy
        t = jnp.where(distance > 0, jnp.clip((reach - held) / distance, 0, 1), 0)

        moved = self.iterate.moved(objective, dictionary, 1 - t, atom[0], t * signed_budget)
        coefficients = within(moved.combination.coefficients, budget)
        combination = dataclasses.replace(moved.combination, coefficients=coefficients)
        return Relaxed(
            Iterate(combination, moved.residual),
            held + t * (reach - held - overlap + energy) - t**2 * distance,
            energy + 2 * t * (overlap - energy) + t**2 * distance,
            self.pressure.after(reaches.max(axis=0), held, squared_error(objective, residual)),
            self.short_from_the_start,
        )
