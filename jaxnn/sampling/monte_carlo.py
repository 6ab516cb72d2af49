"""The Monte Carlo estimator, with its standard error."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from jaxnn.core.checks import random_key, whole_number
from jaxnn.core.functions import traceable
from jaxnn.core.sums import chunk_length

# A guess at the scratch that one draw needs, for each number that it returns.
SCRATCH_PER_VALUE = 16


class MonteCarloEstimate(NamedTuple):
    """A mean of random values, and the standard deviation of that mean, entry by entry."""

    mean: Array
    standard_error: Array


def monte_carlo(
    draw: Callable[[PRNGKeyArray], Any], *, samples: int, key: PRNGKeyArray | None = None
) -> MonteCarloEstimate:
    """The mean of `draw(key)`, a number or an array, over that many independent keys.

    The expected squared error is exactly the variance of one draw over `samples`, and the squared
    standard error estimates it without bias. Memory does not grow with `samples`.

    >>> estimate = monte_carlo(lambda key: jax.random.uniform(key) ** 2, samples=10_000)
    >>> bool(abs(estimate.mean - 1 / 3) < 4 * estimate.standard_error)
    True
    """
    if not callable(draw):
        raise TypeError(f"draw must be a function of a JAX key, got {draw!r:.80}")
    samples, key = whole_number("samples", samples, minimum=2), random_key(key)
    if samples >= 2**31:
        raise ValueError(f"samples must be below 2^31, got {samples}")
    keys = jax.vmap(lambda index: jax.random.fold_in(key, index))
    values_at = lambda indices: traceable(draw, "draw")(keys(indices))
    size = jax.eval_shape(values_at, jnp.arange(1)).size
    return mean_of_draws(values_at, samples, SCRATCH_PER_VALUE * size)


def mean_of_draws(
    values_at: Callable[[Array], Array], samples: int, width: int
) -> MonteCarloEstimate:
    """The estimate from `values_at(indices)`, in chunks; one draw needs `width` numbers."""
    chunks = -(-samples // chunk_length(width))
    length = -(-samples // chunks)

    def chunk(state: Any, start: Array) -> tuple[Any, None]:
        mean, squares, unit = state
        indices = start + jnp.arange(length)
        values = jnp.moveaxis(values_at(jnp.minimum(indices, samples - 1)), 0, -1)
        used = jnp.expand_dims(indices < samples, range(mean.ndim))
        # Squares are kept in units of the largest value so far, so that they never overflow.
        larger = lax.stop_gradient(jnp.maximum(unit, jnp.abs(values).max(axis=-1)))
        before = jnp.where(used, values - mean[..., None], 0)
        mean += before.sum(axis=-1) / jnp.minimum(start + length, samples)
        after = values - mean[..., None]
        gained = jnp.sum(before / larger[..., None] * (after / larger[..., None]), axis=-1)
        return (mean, squares * (unit / larger) ** 2 + gained, larger), None

    # Starting from the first value keeps a large mean from swamping a small variance.
    first = lax.stop_gradient(values_at(jnp.arange(1))[0])
    start = first, jnp.zeros_like(first), jnp.full_like(first, jnp.finfo(first.dtype).tiny ** 0.9)
    if chunks == 1:  # An eager scan would compile at every call.
        mean, squares, unit = chunk(start, jnp.array(0))[0]
    else:
        mean, squares, unit = lax.scan(chunk, start, length * jnp.arange(chunks))[0]
    return MonteCarloEstimate(
        mean, unit * jnp.sqrt(jnp.maximum(squares, 0) / (samples * (samples - 1.0)))
    )
