"""What the engine needs from a family of atoms."""

import abc
import functools
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxnn.core.linear_algebra import matmul, padded_to
from jaxnn.core.sums import sum_over_rules
from jaxnn.dictionaries.terms import Residual, Term


class Combination(eqx.Module):
    """The sum of coefficients[i] times atom i over the first `count` slots; the rest are zero."""

    atoms: Float[Array, "capacity p"]
    coefficients: Float[Array, "capacity c"]
    count: Int[Array, ""]

    @property
    def in_use(self) -> Array:
        """Which slots hold an atom."""
        return jnp.arange(len(self.atoms)) < self.count

    def with_capacity(self, capacity: int) -> "Combination":
        """The same sum with slots added at the end, or spare ones removed."""
        atoms, coefficients = (
            padded_to(part[:capacity], capacity) for part in (self.atoms, self.coefficients)
        )
        return Combination(atoms, coefficients, self.count)


class Dictionary(eqx.Module):
    """A family of functions of z, the problem's coordinates, which lie in the unit ball.

    An atom is a row of p parameters. Spare slots hold zeros, so that row must give finite values.
    A subclass needs only `evaluate` and `sample`; a `propose` of its own can search faster.
    """

    @abc.abstractmethod
    def evaluate(self, atoms: Float[Array, "n p"], z: Float[Array, "N d"]) -> Float[Array, "N n"]:
        """Every atom at every point."""

    @abc.abstractmethod
    def sample(self, count: int, dimension: int, key: PRNGKeyArray) -> Float[Array, "count p"]:
        """Random atoms."""

    def propose(
        self, residual: Residual, chosen: Combination, count: int, key: PRNGKeyArray
    ) -> Float[Array, "count p"]:
        """Atoms worth scoring against the residual, given those `chosen` so far."""
        from jaxnn.dictionaries.smooth_search import propose_by_ascent  # It imports this module.

        return propose_by_ascent(self, residual, count, key)

    def strongest(
        self, residual: Residual, chosen: Combination, count: int, key: PRNGKeyArray
    ) -> Float[Array, "count p"]:
        """Atoms among which one should come close to the largest |<r, h>| in the dictionary."""
        return self.propose(residual, chosen, count, key)

    def network(self, atoms: Array, coefficients: Array, center: Array, scale: Array) -> Any:
        """The sum of these atoms as a function of x, where z = (x - center) / scale."""
        from jaxnn.dictionaries.expansion import Expansion  # It imports this module.

        return Expansion(self, atoms, coefficients, center, scale)

    @property
    def needs_all_digits(self) -> bool:
        """Whether atoms soon become so nearly dependent that a Gram matrix cannot serve."""
        return False

    def atom_count(self, dimension: int) -> int | None:
        """The number of atoms, if it is finite."""
        return None

    @property
    def search_scales(self) -> tuple[float, ...]:
        """Settings of the search, each of which gets an orthogonal run of its own."""
        return ()

    def at_search_scale(self, scale: Float[Array, ""]) -> "Dictionary":
        """The same atoms, with `propose` held to one of the `search_scales`."""
        return self

    @property
    def polishes(self) -> bool:
        """Whether an orthogonal run should halt after its first few atoms for `polished`."""
        return False

    def polished(self, terms: tuple[Term, ...], few: Combination) -> Combination:
        """Atoms near `few` that fit the values of `terms`, which have one output, far better.

        Their coefficients are solved for afterwards.
        """
        return few

    def coordinates(self, center: Array, scale: Array) -> tuple[Array, Array] | None:
        """The center and scale that define z in place of the problem's, if there are any."""
        return None

    def prepared(self, term: Term, earlier: tuple[Term, ...] = ()) -> Term:
        """`term`, in this dictionary's own `coordinates`, with whatever speeds up `apply` on it.

        `earlier` holds terms that are already prepared, and may have the same points.
        """
        return term

    def normalised(self, atoms: Float[Array, "n p"]) -> Float[Array, "n p"]:
        """The nearest rows of parameters that are members of the dictionary."""
        return atoms

    def require_order(self, order: int) -> None:
        """Raise a ValueError if derivatives of that order are not square integrable."""

    def polynomial_atoms(self, dimension: int, most: int) -> np.ndarray | None:
        """At most `most` atoms that span polynomials of as high a degree as fits, if any do."""
        return None

    def apply(self, atoms: Float[Array, "n p"], term: Term) -> Float[Array, "N n"]:
        """The term's operator on every atom at every point of its rule."""
        return term.apply(functools.partial(self.evaluate, atoms))

    def correlate(self, atoms: Float[Array, "n p"], residual: Residual) -> Float[Array, "n c"]:
        """The residual's value on each atom, <r, h>, for each output."""
        return sum_over_rules(functools.partial(self.correlate_chunk, atoms), residual, len(atoms))

    def correlate_chunk(self, atoms: Float[Array, "n p"], chunk: Term) -> Float[Array, "n c"]:
        """`correlate` for one term whose points fit in memory beside the atoms."""
        return matmul((chunk.weights[:, None] * chunk.values).T, self.apply(atoms, chunk)).T
