"""A span that lets go of atoms which later ones have made redundant.

In many dimensions the first atoms run across several features at once, and are of little use when
each feature has atoms of its own.
"""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool

from jaxnn.core.linear_algebra import diagonal, matmul, triangular_inverse
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy.gram import GramSpan
from jaxnn.greedy.span import Candidates, Window
from jaxnn.problems.objective import Objective

# An atom goes if losing it costs less than this share of what each new atom has just gained.
WORTH_KEEPING = 0.3


class PrunedSpan(GramSpan):
    """After each block, drops the atoms that are worth much less than the new ones."""

    @classmethod
    def of(cls, objective: Objective, dictionary: Dictionary, start: Any, capacity: int) -> Any:
        """The span of the atoms in use in `start`, with room for `capacity`."""
        return cls(**vars(GramSpan.of(objective, dictionary, start, capacity)))

    def _extended(
        self, objective: Objective, dictionary: Dictionary, block: Candidates, window: Window
    ) -> "PrunedSpan":
        span = super()._extended(objective, dictionary, block, window)
        added, slots = span.count - self.count, jnp.arange(len(self.atoms))
        gain = jnp.sum(jnp.where((slots >= self.count)[:, None], span.target**2, 0))
        price = WORTH_KEEPING * gain / jnp.maximum(added, 1)
        kept = _worth_keeping(span.factor, span.combination(), price, added)

        order, count = jnp.argsort(~kept, stable=True), kept.sum().astype(span.count.dtype)
        used = (slots < count)[:, None]
        triangle = jnp.linalg.qr(jnp.column_stack([span.factor[:, order], span.target]), mode="r")
        identity = jnp.eye(len(slots), dtype=triangle.dtype)
        factor = jnp.where(used & used.T, triangle[:, : len(slots)], identity)
        target = jnp.where(used, triangle[:, len(slots) :], 0)
        atoms = jnp.where(used, span.atoms[order], 0)
        left = Combination(atoms, solve_triangular(factor, target), count)
        leftover = objective.residual(dictionary, left)
        return PrunedSpan(atoms, count, factor, target, leftover, span.out_of_digits)


def _worth_keeping(factor: Array, at: Combination, price: Array, most: Array) -> Bool[Array, " n"]:
    """Drop up to `most` atoms, one at a time, while the rise in the objective is below `price`."""
    inverse = triangular_inverse(factor)

    def costs(state: tuple[Array, ...]) -> Array:
        kept, covariance, coefficients = state
        return jnp.where(
            kept, jnp.sum(coefficients**2, axis=1) / jnp.abs(diagonal(covariance)), jnp.inf
        )

    def dropped(state: Any) -> Any:
        (kept, covariance, coefficients), slot = state, jnp.argmin(costs(state))
        shares = covariance[slot] / covariance[slot, slot]
        return (
            kept.at[slot].set(False),
            covariance - jnp.outer(shares, covariance[slot]),
            coefficients - jnp.outer(shares, coefficients[slot]),
        )

    going = lambda state: (costs(state).min() < price) & (at.count - state[0].sum() < most)
    return lax.while_loop(going, dropped, (at.in_use, matmul(inverse, inverse.T), at.coefficients))[
        0
    ]


class PrunedResidual(Objective):
    """A squared residual whose atoms are kept in a `PrunedSpan`."""

    @property
    def preferred_span(self) -> Any:
        return PrunedSpan
