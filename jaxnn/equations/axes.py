"""In many dimensions, giving the ridges along the axes their due.

A solution that is a sum of functions of one coordinate needs no others, and a fraction of a degree
spoils an atom for it. But a search that climbs drifts off the axes with the error of the rule.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.linear_algebra import diagonal
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.ridge import RidgeDictionary
from jaxnn.dictionaries.sweep import peaks, sweep
from jaxnn.dictionaries.terms import Residual
from jaxnn.equations.knots import axes_of
from jaxnn.equations.revision import Growth, RevisedSpan, pruned, respaced
from jaxnn.greedy.gram import GramSpan
from jaxnn.greedy.span import Candidates
from jaxnn.networks.polynomials import constant_neurons, polynomial_count
from jaxnn.problems.objective import Objective

AXIS_BINS = 512
# A candidate within this cosine of an axis must gain this many times more than the best one on it.
NEAR_AXIS, CLEARLY_BETTER = 0.9, 1.5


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


class AxisSpan(RevisedSpan):
    """Passes over the candidates that may owe their turn off an axis to the error of the rule."""

    def score(self, objective: Objective, dictionary: Dictionary, atoms: Array) -> Candidates:
        scored = super().score(objective, dictionary, atoms)
        gains = jnp.sum(scored.correlations**2, axis=1, keepdims=True)
        gains /= jnp.abs(diagonal(scored.schur))[:, None]
        on_axis = axes_of(atoms)
        best = jnp.where(on_axis, gains, 0).max(axis=0, keepdims=True)
        doubtful = (jnp.abs(atoms[:, :-1]) > NEAR_AXIS) & ~on_axis & (gains < CLEARLY_BETTER * best)
        return scored.taken(jnp.arange(len(atoms)), ~doubtful.any(axis=1))


class AxisResidual(Objective):
    """A squared residual for ReLU^k ridges, which tries the axes in every round."""

    @property
    def preferred_span(self) -> Any:
        return AxisSpan

    def revised(self, dictionary: Dictionary, span: GramSpan, growth: Growth) -> GramSpan:
        """What `span` becomes after a block."""
        return respaced(self, dictionary, pruned(self, dictionary, span, growth), growth)

    def propose(
        self,
        dictionary: Any,
        residual: Residual,
        chosen: Combination,
        count: int,
        key: PRNGKeyArray,
    ) -> Array:
        """The dictionary's candidates, and the best offsets along the axes."""
        d, dtype, (search_key, key) = self.dimension, chosen.atoms.dtype, jax.random.split(key)
        more = count // 2
        picks = (jnp.arange(min(d, more)) + chosen.count) % d
        axes = jnp.eye(d, dtype=dtype)[picks]
        kinks, correlations = sweep(dictionary.activation.k, axes, residual, AXIS_BINS, key)
        rows, columns = peaks(correlations, -(-more // len(axes)), more, 0.0)
        on_axes = jnp.column_stack([axes[rows], -kinks[rows, columns]])
        found = dictionary.propose(residual, chosen, count, search_key)
        return jnp.concatenate([found, dictionary.normalised(on_axes)])
