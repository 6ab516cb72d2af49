"""Watching the validation error: the best network so far, the history, and when to stop."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnn.core.checks import epsilon
from jaxnn.core.linear_algebra import padded_to
from jaxnn.core.status import Outcome
from jaxnn.core.trees import either
from jaxnn.dictionaries.dictionary import Combination
from jaxnn.problems.objective import Assessment

# A run may go this many atoms past twice the count at which it last improved.
PATIENCE = 32
# Within this many rounding units of the coefficients' size, only a clear gain counts as progress.
NEAR_FLOOR, CLEAR_GAIN = 32, 0.8


class Tracker(eqx.Module):
    """The record of a run. Errors are squared, per output, and in the objective's units."""

    best: Combination
    best_errors: Float[Array, " c"]
    best_merit: Float[Array, ""]
    best_round: Int[Array, ""]
    counts: Int[Array, " rounds"]
    errors: Float[Array, "rounds c"]
    rounds: Int[Array, ""]
    effort: Int[Array, ""]
    last_gain_effort: Int[Array, ""]
    last_gain_merit: Float[Array, ""]
    outcome: Int[Array, ""]

    @classmethod
    def before(cls, start: Combination) -> "Tracker":
        """The record of a run that has measured nothing yet."""
        zero, unknown = jnp.zeros_like(start.count), jnp.full_like(start.coefficients[0], jnp.inf)
        counts, errors = zero[None][:0], unknown[None][:0]
        worst = unknown[0]
        return cls(start, unknown, worst, zero - 1, counts, errors, zero, zero, zero, worst, zero)

    def reopened(self, capacity: int, same_rule: Array) -> "Tracker":
        """The record cut back to its best round, for a stage with that capacity.

        Errors on another validation rule do not compare, so the best one is then forgotten.
        """
        length = capacity + PATIENCE
        return Tracker(
            self.best.with_capacity(capacity),
            jnp.where(same_rule, self.best_errors, jnp.inf),
            jnp.where(same_rule, self.best_merit, jnp.inf),
            self.best_round,
            padded_to(self.counts, length),
            padded_to(self.errors, length),
            jnp.maximum(self.best_round + same_rule, 0),
            self.best.count,
            self.best.count,
            jnp.full_like(self.last_gain_merit, jnp.inf),
            jnp.zeros_like(self.outcome),
        )

    def after(
        self, current: Combination, assessment: Assessment, goal: Array, limit: Array
    ) -> "Tracker":
        """The record with one more round, as validation assessed it."""
        errors, norms, merit, at_floor = assessment
        error, unit = errors.sum(), epsilon(errors.dtype)
        improved = merit < self.best_merit
        previous_count = jnp.where(self.rounds > 0, self.counts[self.rounds - 1], current.count)
        effort = self.effort + jnp.maximum(current.count - previous_count, 1)

        best = either(improved, current, self.best)
        best_errors = jnp.where(improved, errors, self.best_errors)
        near_floor = best_errors.sum() < (NEAR_FLOOR * unit) ** 2 * jnp.sum(best.coefficients**2)
        gained = merit < jnp.where(near_floor, CLEAR_GAIN, 1) * self.last_gain_merit
        last_gain_effort = jnp.where(gained, effort, self.last_gain_effort)
        stalled = effort > jnp.where(near_floor, 1.25, 2) * last_gain_effort + PATIENCE
        full = (current.count >= limit) | (self.rounds + 1 >= len(self.counts))

        # The first reason that holds is the outcome. Every output must meet a tolerance.
        reasons = (
            (Outcome.NOT_FINITE, ~jnp.isfinite(error)),
            (Outcome.EXACT, (errors <= unit**1.62 * norms).all()),
            (Outcome.TOLERANCE_MET, (errors <= goal**2 * norms).all()),
            (Outcome.PRECISION_FLOOR, at_floor | (near_floor & (stalled | (full & ~gained)))),
            (Outcome.NO_IMPROVEMENT, stalled),
            (Outcome.NEURONS_USED, full),
        )
        outcome = jnp.zeros_like(self.outcome)
        for code, holds in reversed(reasons):
            outcome = jnp.where(holds, int(code), outcome)
        return dataclasses.replace(
            self,
            best=best,
            best_errors=best_errors,
            best_merit=jnp.where(improved, merit, self.best_merit),
            best_round=jnp.where(improved, self.rounds, self.best_round),
            counts=self.counts.at[self.rounds].set(current.count),
            errors=self.errors.at[self.rounds].set(errors),
            rounds=self.rounds + 1,
            effort=effort,
            last_gain_effort=last_gain_effort,
            last_gain_merit=jnp.where(gained, merit, self.last_gain_merit),
            outcome=outcome,
        )


def reaches_goal(outcome: Any) -> Any:
    """Whether a run ended because more atoms were not needed."""
    return (outcome == Outcome.EXACT.value) | (outcome == Outcome.TOLERANCE_MET.value)
