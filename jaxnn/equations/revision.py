"""A span whose objective has second thoughts after each block: it drops atoms, or moves them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from jaxnn.core.checks import epsilon
from jaxnn.core.trees import either
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.equations.knots import axes_of, equidistributed, has_kink
from jaxnn.greedy.elimination import without_weakest
from jaxnn.greedy.gram import GramSpan
from jaxnn.greedy.span import Candidates, Window
from jaxnn.problems.objective import Objective

# A revision may give back this share of what the new atoms have just gained.
GIVEN_BACK = 0.3
# A round keeps at least one new atom for this many in all, or the last slots would take ages.
ATOMS_PER_NET_GAIN = 64


class Growth(NamedTuple):
    """How many atoms a block added, and what they took off the objective."""

    added: Int[Array, ""]
    gain: Float[Array, ""]


class RevisedSpan(GramSpan):
    """After each block, becomes what `objective.revised(dictionary, span, growth)` returns."""

    @classmethod
    def of(cls, objective: Objective, dictionary: Dictionary, start: Any, capacity: int) -> Any:
        """The span of the atoms in use in `start`, with room for `capacity`."""
        return cls(**vars(GramSpan.of(objective, dictionary, start, capacity)))

    def _extended(
        self, objective: Any, dictionary: Dictionary, block: Candidates, window: Window
    ) -> "RevisedSpan":
        span = super()._extended(objective, dictionary, block, window)
        if len(window.keep) > 1:  # The textbook method adds single atoms, and keeps them.
            new = jnp.arange(len(self.atoms))[:, None] >= self.count
            growth = Growth(span.count - self.count, jnp.sum(jnp.where(new, span.target**2, 0)))
            span = objective.revised(dictionary, span, growth)
        return type(self)(**vars(span))


def pruned(
    objective: Objective,
    dictionary: Dictionary,
    span: GramSpan,
    growth: Growth,
    share: float = GIVEN_BACK,
) -> GramSpan:
    """`span` without the atoms that are worth less than that `share` of a new one.

    The first atoms run across several features at once, and are of little use when each feature
    has atoms of its own. Polynomials stay: one that is idle now lets later atoms face either way.
    """
    price = share * growth.gain / jnp.maximum(growth.added, 1) * has_kink(span.atoms)
    most = growth.added - span.count // ATOMS_PER_NET_GAIN
    left, order = without_weakest(span.factor, span.combination(), most, price)
    used, capacity = left.in_use[:, None], len(order)
    triangle = jnp.linalg.qr(jnp.column_stack([span.factor[:, order], span.target]), mode="r")
    factor = jnp.where(used & used.T, triangle[:, :capacity], jnp.eye(capacity, dtype=price.dtype))
    target = jnp.where(used, triangle[:, capacity:], 0)
    left = Combination(left.atoms, solve_triangular(factor, target), left.count)
    leftover = objective.residual(dictionary, left)
    return GramSpan(left.atoms, left.count, factor, target, leftover, span.out_of_digits)


def respaced(objective: Objective, dictionary: Any, span: GramSpan, growth: Growth) -> GramSpan:
    """`span` with its kinks spread evenly along the axes, if most lie there and little is lost."""
    at, points = span.combination(), objective.terms[0].points

    def attempt() -> GramSpan:
        moved = equidistributed(at, dictionary.activation.k, points.min(axis=0), points.max(axis=0))
        other = GramSpan.of(objective, dictionary, moved, len(at.atoms))
        loss = jnp.sum((span.target - other.target) * (span.target + other.target))
        # Where rounding hides the difference, even knots are the better guess.
        blur = 4 * epsilon(loss.dtype) * len(at.atoms) ** 0.5 * jnp.sum(span.target**2)
        return either(loss < GIVEN_BACK * growth.gain + blur, other, span)

    kinked = at.in_use & has_kink(at.atoms)
    on_axes = kinked & axes_of(at.atoms).any(axis=1)
    return lax.cond(2 * on_axes.sum() > kinked.sum(), attempt, lambda: span)
