"""Estimates of the error in the energy norm, when no exact solution is at hand."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import epsilon
from jaxnn.core.gradients import without_gradient
from jaxnn.core.keys import light_key
from jaxnn.core.linear_algebra import diagonal, matmul
from jaxnn.dictionaries.dictionary import Combination, Dictionary
from jaxnn.equations.ritz import rounding
from jaxnn.greedy.coefficients import projected
from jaxnn.greedy.gram import SHIFT
from jaxnn.problems.objective import Assessment, Objective

MOST_PROBES = 512
# As many probes as atoms remove about this share of the squared error.
CAPTURED = 0.36
# Fewer atoms than this say nothing about the rate.
FEWEST_ATOMS = 12
# Until then the error is the size of the solution, and at least this in the units of the data.
FIRST_GUESS = 0.01
# The squared error is taken to fall by a factor in this range when the atoms double.
DECAY = (1 / 64, 0.6)
# A fall by this factor is faster than any convergence.
SUDDEN = 1e-5
# Rounds in the plane are so cheap that sizing the solution on all of `norm` would show.
ROUGH_STRIDE = 7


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
        estimate, dictionary, at = without_gradient((self, dictionary, combination))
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
        return errors, energy(*without_gradient((self.norm, dictionary, at, at)))

    def assess(self, dictionary: Dictionary, current: Combination, factor: Any) -> Assessment:
        """The gains of the last half of the atoms, continued at the rate at which they fell."""
        stride = ROUGH_STRIDE if self.dimension == 2 else 1
        sizes = energy(self.norm, dictionary, current, current, stride)
        gains = matmul(factor, current.coefficients)[:, 0] ** 2
        late, earlier = (gains @ _between(current, end / 2, end) for end in (1, 0.5))
        decay = jnp.clip(late / jnp.where(earlier > 0, earlier, 1), *DECAY)
        # Gains that drop to rounding at once mean that the solution is in the span.
        exact = late <= jnp.minimum(SHIFT * epsilon(gains.dtype) * gains.sum(), SUDDEN * earlier)
        errors = jnp.where(exact, 0, late * decay / (1 - decay))[None]
        loaded = jnp.stack([(term.values != 0).any() for term in self.reference.terms]).any()
        unknown = jnp.maximum(sizes, jnp.where(loaded, FIRST_GUESS, 0))
        errors = jnp.where(current.count < FEWEST_ATOMS, unknown, errors)
        at_floor = _out_of_digits(current, factor) & (current.count >= FEWEST_ATOMS)
        if self.judge is not None:
            return Assessment(errors, sizes, self.judge.value(dictionary, current)[0], at_floor)
        # An exact energy falls with each round, unless rounding has made its matrix indefinite.
        broken = ~(sizes[0] <= 100 * gains.sum() + FIRST_GUESS**2)
        # Before such a breakdown the coefficients swell, and with them what rounding may hide.
        swelling = matmul(jnp.sum(factor**2, axis=0), current.coefficients[:, 0] ** 2)
        merit = jnp.where(broken, jnp.inf, rounding(len(factor)) * swelling - gains.sum())
        return Assessment(jnp.where(broken, sizes, errors), sizes, merit, at_floor | broken)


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


def energy(
    norm: Any, dictionary: Dictionary, at: Combination, of: Combination, stride: int = 1
) -> Array:
    """The squared norm of `of`, from every row at that `stride`.

    The norm of a nonlinear energy is its second derivative `at`.
    """
    squares = jax.tree.map(lambda rows: rows[::stride], norm.model(dictionary, at).squares)
    return stride * Objective(squares, norm.output_scale).squared_errors(dictionary, of)


def _out_of_digits(current: Combination, factor: Array) -> Array:
    """Whether rounding has long been hiding how the new atoms differ from the old ones.

    Such atoms go on helping for a while, since they let the coefficients shrink.
    """
    hidden = diagonal(factor) ** 2 < 3 * rounding(len(factor)) * jnp.sum(factor**2, axis=0)
    recent = _between(current, jnp.where(current.count < len(factor), 1 / 8, 7 / 8), 1)
    return recent @ hidden > 0.75 * recent.sum()


def _between(current: Combination, low: Any, high: float) -> Float[Array, " capacity"]:
    """How much of each slot lies between these shares of the atoms in use."""
    slots = jnp.arange(len(current.atoms), dtype=current.atoms.dtype)
    count = current.count.astype(slots.dtype)
    return jnp.clip(high * count - slots, 0, 1) - jnp.clip(low * count - slots, 0, 1)
