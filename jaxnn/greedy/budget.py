"""Budgets on the sum of |a_i|: keeping to one, and telling when it holds a run back."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnn.core.checks import epsilon

# The weight of the newest step in the running means.
NEWEST = 0.25


def within(coefficients: Float[Array, "n c"], budget: Float[Array, " c"]) -> Array:
    """The coefficients, shrunk if need be so that no rounding takes their sum past the budget."""
    allowed = budget * (1 - 16 * epsilon(coefficients.dtype))
    return coefficients * (allowed / jnp.maximum(jnp.abs(coefficients).sum(axis=0), allowed))[None]


class Pressure(eqx.Module):
    """Running means, for each output, of M sup |<r, h>|, of <r, u> and of |r|^2.

    If the target f is within the budget M, the first is at least <r, f> = <r, u> + |r|^2.
    """

    reach: Float[Array, " c"]
    held: Float[Array, " c"]
    squared_error: Float[Array, " c"]

    @classmethod
    def none(cls, like: Float[Array, " c"]) -> "Pressure":
        """The means before any step."""
        return cls(jnp.zeros_like(like), jnp.zeros_like(like), jnp.zeros_like(like))

    def after(self, reach: Array, held: Array, squared_error: Array) -> "Pressure":
        """The means with one more step, each step at unit size."""
        size = jnp.where(squared_error > 0, jnp.maximum(reach, squared_error), jnp.inf)
        pairs = ((self.reach, reach), (self.held, held), (self.squared_error, squared_error))
        return Pressure(*((1 - NEWEST) * old + NEWEST * new / size for old, new in pairs))

    @property
    def binds(self) -> Array:
        """Whether the budget is what keeps each output's error up.

        Noise also breaks the inequality, so u must be pressed against the budget as well.
        """
        gap = self.reach - self.held
        return (gap < 0.75 * self.squared_error) & (gap < self.held)
