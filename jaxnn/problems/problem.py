"""What the greedy driver needs from a problem."""

import abc
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import equinox as eqx
from jax.sharding import Mesh
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.problems.objective import Objective


class Frame(eqx.Module):
    """How the engine's numbers relate to the user's.

    Atoms are functions of z = (x - center) / scale. Objectives hold means, and `error_scale`
    turns the root of such a mean into the problem's norm. `output_shape` is () or (c,).
    """

    center: Float[Array, " d"]
    scale: Float[Array, " d"]
    error_scale: Float[Array, ""]
    output_shape: tuple[int, ...] = eqx.field(static=True)


class Split(NamedTuple):
    """A problem on separate rules, all in one frame and with one output scale.

    `training` picks the atoms and `validation` decides when to stop. `test` only measures the
    result; without it the validation error is reported. `complete`, if there is one, holds more
    data than `training`, and sets the final coefficients.
    """

    frame: Frame
    training: Objective
    validation: Objective
    test: Objective | None = None
    complete: Objective | None = None


class Problem(eqx.Module):
    """Something to minimise over sums of atoms: a function, a data set or an equation."""

    @property
    @abc.abstractmethod
    def dimension(self) -> int:
        """The number of inputs."""

    @property
    def order(self) -> int:
        """The highest derivative that the problem takes."""
        return 0

    @property
    def most_neurons(self) -> int | None:
        """The number of neurons past which the problem has nothing to tell them apart."""
        return None

    @property
    def samples_products(self) -> bool:
        """Whether inner products are sums over the rule, so that a small rule saves much time."""
        return True

    def for_dictionary(self, dictionary: Any, projects: bool = True) -> "Problem":
        """The problem in the form that suits a dictionary, and a method that `projects` or not."""
        return self

    @property
    def devices(self) -> Mesh | None:
        """The devices that the user's points were sharded over, if several."""
        return None

    @abc.abstractmethod
    def rows(self, capacity: int) -> int:
        """How many equations the training objective has for that many neurons."""

    @abc.abstractmethod
    def splits(self, capacities: Sequence[int], key: PRNGKeyArray) -> Iterator[Split]:
        """One split for each capacity, made only when it is asked for.

        Yield the same objective object again where a rule has not changed.
        """


def points_for(capacity: int, dimension: int) -> int:
    """How many points keep that many neurons from hiding their kinks between them."""
    per_neuron = 32 if dimension <= 16 else 128
    return 1 << (max(per_neuron * capacity, 2048) - 1).bit_length()
