"""Galerkin's equations in strong form, which set the coefficients after a residual search.

Least squares on the residual loses an order in L2 for ReLU^2. Pairing the residual with the atoms
themselves restores it, and unlike a sampled energy the rule's error shrinks with the residual.
"""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxnn.core.checks import epsilon
from jaxnn.core.linear_algebra import diagonal, matmul
from jaxnn.core.sums import sum_over_rules
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.dictionaries.terms import Term
from jaxnn.greedy.coefficients import projected
from jaxnn.problems.objective import Objective

# The share of the least-squares equations that is added, which keeps the system stable.
STABILISATION = 1e-4
SHIFT = 64
SMOOTH_ATOMS = 64


class Galerkin(Objective):
    """The residuals of `terms`, each to be orthogonal to the atoms under one of `tests`.

    What the rule gets wrong in the smoothest modes costs little energy, but much in L2. `finer`
    has the same equations on more points, and solves again for the first few atoms alone.
    """

    tests: tuple[Term, ...]
    finer: "Galerkin | None" = None
    stabilisation: float = eqx.field(static=True, default=STABILISATION)

    def solved(self, dictionary: Dictionary, start: Combination) -> Combination:
        solved = self.corrected(dictionary, lax.stop_gradient(start), len(start.atoms))
        return self.finer.corrected(dictionary, solved, SMOOTH_ATOMS) if self.finer else solved

    def corrected(self, dictionary: Dictionary, start: Combination, count: int) -> Combination:
        """`start` with the coefficients of its first `count` atoms solved for."""
        atoms, used = start.atoms[:count], start.in_use[:count, None]

        def summand(pair: _Pair) -> tuple[Array, Array]:
            trial = dictionary.apply(atoms, pair.trial)
            test = pair.test.weights[:, None] * dictionary.apply(atoms, pair.test)
            test = pair.weights[:, None] * (
                test + self.stabilisation * pair.trial.weights[:, None] * trial
            )
            test = lax.optimization_barrier(test.T)
            return matmul(test, trial), matmul(test, pair.trial.values)

        pairs = zip(self.residual(dictionary, start), self.tests, strict=True)
        rules = (_Pair(trial, test, jnp.ones_like(test.weights)) for trial, test in pairs)
        matrix, loads = sum_over_rules(summand, rules, len(atoms))
        matrix = jnp.where(used & used.T, matrix, 0)
        sizes = lax.stop_gradient(jnp.abs(diagonal(matrix)))[:, None]
        scale = lax.rsqrt(jnp.where(sizes > 0, sizes, 1))
        shift = SHIFT * epsilon(matrix.dtype) * jnp.eye(len(atoms), dtype=matrix.dtype)
        change = jnp.linalg.solve(
            scale * matrix * scale.T + shift, jnp.where(used, scale * loads, 0)
        )
        coefficients = start.coefficients.at[:count].add(scale * change)
        return dataclasses.replace(start, coefficients=coefficients)


class _Pair(eqx.Module):
    trial: Term
    test: Term
    weights: Array

    def with_weights(self, weights: Array) -> "_Pair":
        return _Pair(self.trial, self.test, weights)


class MeanZero(Objective):
    """A problem that is solved up to a constant. `terms` is the functional that takes the mean.

    `pinned` holds u at zero in one point, its only term with a single point. Solving it again with
    no data and one in that point gives the atoms' best constant, with which the mean is removed.
    """

    pinned: Objective

    def solved(self, dictionary: Dictionary, start: Combination) -> Combination:
        def widened(part: object) -> object:
            if not isinstance(part, Term):
                return part
            second = jnp.full_like(part.values, len(part.weights) == 1)
            return part.with_values(jnp.concatenate([part.values, second], axis=1))

        both = jax.tree.map(widened, self.pinned, is_leaf=lambda part: isinstance(part, Term))
        wide = dataclasses.replace(
            start, coefficients=jnp.pad(start.coefficients, ((0, 0), (0, 1)))
        )
        solved = projected(both, dictionary, wide, True).coefficients
        means = matmul(dictionary.correlate(lax.stop_gradient(start.atoms), self.terms).T, solved)[
            0
        ]
        level = means[0] / jnp.where(means[1] == 0, 1, means[1])
        return dataclasses.replace(start, coefficients=solved[:, :1] - level * solved[:, 1:])
