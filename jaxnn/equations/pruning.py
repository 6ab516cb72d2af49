"""A span that lets go of atoms which later ones have made redundant.

In many dimensions the first atoms run across several features at once, and are of little use when
each feature has atoms of its own.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxnn.core.linear_algebra import diagonal, matmul, triangular_inverse
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.ridge import RidgeDictionary
from jaxnn.dictionaries.sweep import peaks, sweep
from jaxnn.dictionaries.terms import Residual
from jaxnn.greedy.gram import GramSpan
from jaxnn.greedy.span import Candidates, Window
from jaxnn.networks.polynomials import constant_neurons, polynomial_count
from jaxnn.problems.objective import Objective

# An atom goes if losing it costs less than this share of what each new atom has just gained.
WORTH_KEEPING = 0.3
AXIS_BINS = 512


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
    # Polynomials stay: one that is idle now lets later atoms face either way.
    inverse, kinked = triangular_inverse(factor), jnp.abs(at.atoms[:, -1]) <= 1

    def costs(state: tuple[Array, ...]) -> Array:
        kept, covariance, coefficients = state
        return jnp.where(
            kept & kinked, jnp.sum(coefficients**2, axis=1) / jnp.abs(diagonal(covariance)), jnp.inf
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


class AxisRidges(RidgeDictionary):
    """ReLU^k ridges that start from the powers of each coordinate, if all polynomials are many."""

    def polynomial_atoms(self, dimension: int, most: int) -> np.ndarray | None:
        k = self.activation.k  # type: ignore[attr-defined]
        if 2 * polynomial_count(dimension, k) <= most or k * dimension >= most:
            return super().polynomial_atoms(dimension, most)
        first = constant_neurons(dimension, k)
        others = [
            np.column_stack([np.roll(first[:k, :-1], axis, axis=1), first[:k, -1]])
            for axis in range(1, dimension)
        ]
        return np.concatenate([first, *others])


class PrunedResidual(Objective):
    """A squared residual whose atoms are kept in a `PrunedSpan`."""

    @property
    def preferred_span(self) -> Any:
        return PrunedSpan

    def propose(
        self,
        dictionary: Any,
        residual: Residual,
        chosen: Combination,
        count: int,
        key: PRNGKeyArray,
    ) -> Array:
        """The dictionary's candidates, and the best offsets along the axes.

        A rule has its least error in functions of one coordinate, and a search that climbs drifts
        off the axes with that error, where a fraction of a degree spoils an atom.
        """
        d, dtype, (search_key, key) = self.dimension, chosen.atoms.dtype, jax.random.split(key)
        more = count // 2
        picks = (jnp.arange(min(d, more)) + chosen.count) % d
        axes = jnp.eye(d, dtype=dtype)[picks]
        kinks, correlations = sweep(dictionary.activation.k, axes, residual, AXIS_BINS, key)
        rows, columns = peaks(correlations, -(-more // len(axes)), more, 0.0)
        on_axes = jnp.column_stack([axes[rows], -kinks[rows, columns]])
        found = dictionary.propose(residual, chosen, count, search_key)
        return jnp.concatenate([found, dictionary.normalised(on_axes)])
