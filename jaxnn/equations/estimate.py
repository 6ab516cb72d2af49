"""Estimates of the error in the energy norm, when no exact solution is at hand."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import epsilon
from jaxnn.core.keys import light_key
from jaxnn.core.linear_algebra import diagonal, matmul
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.greedy.coefficients import projected
from jaxnn.greedy.gram import SHIFT
from jaxnn.problems.objective import Assessment, Objective

MOST_PROBES = 512
# As many probes as atoms remove about this share of the squared error.
CAPTURED = 0.6
# Fewer atoms than this say nothing about the rate.
FEWEST_ATOMS = 12
# Until then the error is the size of the solution, and at least this in the units of the data.
FIRST_GUESS = 0.01
# The squared error is taken to fall by a factor in this range when the atoms double.
DECAY = (1 / 64, 0.6)


class Estimate(Objective):
    """Measures a combination by how far it moves when `reference` is solved with more atoms.

    `norm` is the energy on a small rule, and `terms` is only its load. `judge` has the energy on
    points that are not fitted; it is None where inner products are exact. `solver`, if there is
    one, sets the coefficients in place of `reference`.
    """

    norm: Any
    reference: Any
    judge: Any
    key: PRNGKeyArray
    accurate: bool = eqx.field(static=True)
    solver: Objective | None = None

    def squared_errors(self, dictionary: Dictionary, combination: Combination) -> Array:
        estimate, dictionary, at = held((self, dictionary, combination))
        reference = estimate.reference
        model = reference.model(dictionary, at) if hasattr(reference, "model") else reference
        count = min(max(len(at.atoms) // 2, 32), MOST_PROBES)
        # The search needs a residual that is orthogonal to the span, or it finds the span again.
        searched = at if self.solver is None else projected(model, dictionary, at, False)
        residual = model.residual(dictionary, searched)
        probes = model.propose(dictionary, residual, at, count, light_key(self.key))
        before = Combination(
            jnp.concatenate([probes, at.atoms]),
            jnp.pad(at.coefficients, ((len(probes), 0), (0, 0))),
            at.count + len(probes),
        )
        after = projected(estimate.solver or model, dictionary, before, self.accurate).coefficients
        change = dataclasses.replace(before, coefficients=after - before.coefficients)
        share = CAPTURED * jnp.sqrt(jnp.minimum(len(probes) / at.count, 1)).astype(after.dtype)
        return energy(estimate.norm, dictionary, at, change) / share

    def in_norm(
        self, dictionary: Dictionary, at: Combination, errors: Array
    ) -> tuple[Array, Array]:
        return errors, energy(*held((self.norm, dictionary, at, at)))

    def assess(self, dictionary: Dictionary, current: Combination, factor: Any) -> Assessment:
        """The gains of the last half of the atoms, continued at the rate at which they fell."""
        sizes = energy(self.norm, dictionary, current, current)
        gains = matmul(factor, current.coefficients)[:, 0] ** 2
        late, earlier = (gains @ _between(current, end / 2, end) for end in (1, 0.5))
        decay = jnp.clip(late / jnp.where(earlier > 0, earlier, 1), *DECAY)
        shift = SHIFT * epsilon(gains.dtype)
        errors = jnp.where(late <= shift * gains.sum(), 0, late * decay / (1 - decay))[None]
        loaded = jnp.stack([(term.values != 0).any() for term in self.reference.terms]).any()
        unknown = jnp.maximum(sizes, jnp.where(loaded, FIRST_GUESS, 0))
        errors = jnp.where(current.count < FEWEST_ATOMS, unknown, errors)

        newest = _between(current, 7 / 8, 1)
        unresolved = diagonal(factor) ** 2 < 3 * shift * jnp.sum(factor**2, axis=0)
        at_floor = (2 * newest @ unresolved > newest.sum()) & (current.count >= FEWEST_ATOMS)
        if self.judge is None:
            return Assessment(errors, sizes, -current.count.astype(sizes.dtype), at_floor)
        return Assessment(errors, sizes, self.judge.value(dictionary, current)[0], at_floor)


class HeldOutResidual(Objective):
    """The squared residual on points that are not fitted, which ranks the rounds.

    To meet a tolerance it is turned into an energy error, at the rate of exchange that holds for
    what the newest atoms added: that looks like the error.
    """

    norm: Any

    def in_norm(
        self, dictionary: Dictionary, at: Combination, errors: Array
    ) -> tuple[Array, Array]:
        # Without the newest atoms to go by, the solution itself sets the rate.
        sizes, norms = energy(self.norm, dictionary, at, at), self.squared_norms()
        return errors * jnp.where(sizes > 0, sizes / jnp.where(norms > 0, norms, 1), 1), sizes

    def assess(self, dictionary: Dictionary, current: Combination, factor: Any) -> Assessment:
        residual = self.squared_errors(dictionary, current)
        errors, sizes = self.in_norm(dictionary, current, residual)
        if factor is not None:
            added = matmul(factor, current.coefficients) * _between(current, 3 / 4, 1)[:, None]
            change = dataclasses.replace(current, coefficients=solve_triangular(factor, added))
            rate = energy(self.norm, dictionary, current, change) / jnp.sum(added**2)
            errors = jnp.where(rate > 0, jnp.minimum(rate * residual, errors), errors)
        return Assessment(errors, sizes, residual.sum())


def energy(norm: Any, dictionary: Dictionary, at: Combination, of: Combination) -> Array:
    """The squared norm of `of`; that of a nonlinear energy is its second derivative `at`."""
    squares = norm.model(dictionary, at).squares
    return Objective(squares, norm.output_scale).squared_errors(dictionary, of)


def _between(current: Combination, low: float, high: float) -> Float[Array, " capacity"]:
    """How much of each slot lies between these shares of the atoms in use."""
    slots = jnp.arange(len(current.atoms), dtype=current.atoms.dtype)
    count = current.count.astype(slots.dtype)
    return jnp.clip(high * count - slots, 0, 1) - jnp.clip(low * count - slots, 0, 1)


def held(tree: Any) -> Any:
    """`tree` with no gradient through any of its arrays."""
    return jax.tree.map(lambda x: lax.stop_gradient(x) if eqx.is_inexact_array(x) else x, tree)
