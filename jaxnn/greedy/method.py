"""What the driver needs from a greedy method."""

import abc
from typing import Any

import equinox as eqx
from jaxtyping import Array, Int, PRNGKeyArray

from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.problems.objective import Objective


class Method(eqx.Module):
    """How atoms are chosen and weighted. The driver owns stopping, validation and progress.

    A method's state is any pytree of arrays, and its three functions must be traceable.
    """

    @abc.abstractmethod
    def start(
        self, objective: Objective, dictionary: Dictionary, start: Combination, capacity: int
    ) -> Any:
        """A state with room for `capacity` atoms that goes on from `start`.

        It is called again, with a larger rule, whenever the run outgrows a capacity.
        """

    @abc.abstractmethod
    def step(
        self,
        objective: Objective,
        dictionary: Dictionary,
        state: Any,
        room: Int[Array, ""],
        key: PRNGKeyArray,
    ) -> Any:
        """The state after one round, which adds at most `room` atoms."""

    @abc.abstractmethod
    def combination(self, state: Any) -> Combination:
        """The approximation that a state stands for, with `capacity` slots."""

    @property
    def projects(self) -> bool:
        """Whether the coefficients are the least-squares ones for the atoms.

        If so the driver may solve for them again on more data, and gradients pass through.
        """
        return False

    @property
    def starts_from_polynomials(self) -> bool:
        """Whether the first state may hold the dictionary's polynomial atoms."""
        return False

    def more_precise(
        self, objective: Objective, dictionary: Dictionary, capacity: int
    ) -> "Method | None":
        """A slower method to go on with if this one stops at `Outcome.PRECISION_FLOOR`."""
        return None

    def outcome(self, objective: Objective, state: Any, outcome: Int[Array, ""]) -> Int[Array, ""]:
        """The `Outcome` code after a round, given the driver's own."""
        return outcome
