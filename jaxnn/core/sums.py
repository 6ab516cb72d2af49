"""Maps and sums over points, in chunks of bounded size."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxnn.core.backend import shapes
from jaxnn.core.devices import POINT_AXIS

T = TypeVar("T")

ALIGNMENT = 16


def chunk_length(width: int) -> int:
    """How many points to take at once when each needs `width` numbers of scratch."""
    return max(shapes().chunk_numbers // max(width, 1), 1)


def across_devices(partial_sum: T) -> T:
    """Complete a sum over points when they are split over devices by `shard_map`."""
    return lax.psum(partial_sum, POINT_AXIS) if _points_are_split() else partial_sum


def largest_across_devices(partial_maximum: T) -> T:
    """Complete a maximum over points, as `across_devices` completes a sum."""
    return lax.pmax(partial_maximum, POINT_AXIS) if _points_are_split() else partial_maximum


def _points_are_split() -> bool:
    return POINT_AXIS in jax.sharding.get_abstract_mesh().manual_axes


def sum_over_points(summand: Callable[[Any], T], rule: Any, width: int) -> T:
    """The sum of `summand(chunk)` over chunks of `rule`, a `Term` or the like.

    `summand` must be linear in the weights: zero weights mask the points that two chunks share.
    """
    count, length, chunks = _chunking(rule, width)
    if chunks == 1:
        return across_devices(summand(rule))

    @jax.checkpoint
    def part(index: jax.Array) -> T:
        start = jnp.minimum(index * length, count - length)
        chunk = _window(rule, start, length)
        unseen = start + jnp.arange(length) >= index * length
        return summand(chunk.with_weights(jnp.where(unseen, chunk.weights, 0)))

    def add(total: T, index: jax.Array) -> tuple[T, None]:
        return jax.tree.map(jnp.add, total, part(index)), None

    zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(part, 0))
    return across_devices(lax.scan(add, zero, jnp.arange(chunks))[0])


def sum_over_rules(summand: Callable[[Any], T], rules: Iterable[Any], width: int) -> T:
    """`sum_over_points` for each of `rules`, added up."""
    sums = (sum_over_points(summand, rule, width) for rule in rules)
    return functools.reduce(functools.partial(jax.tree.map, jnp.add), sums)


def map_over_points(function: Callable[[Any], jax.Array], points: Any, width: int) -> jax.Array:
    """`function(points)`, for a function that treats rows alike, in bounded memory.

    `points` is an array or a pytree of arrays whose first axes have length N or 1.
    """
    count, length, chunks = _chunking(points, width)
    if chunks == 1:
        return function(points)
    starts = jnp.minimum(jnp.arange(chunks) * length, count - length)
    values = lax.map(jax.checkpoint(lambda start: function(_window(points, start, length))), starts)
    shared = chunks * length - count
    return jnp.concatenate([values[:-1].reshape(-1, *values.shape[2:]), values[-1, shared:]])


def _chunking(points: Any, width: int) -> tuple[int, int, int]:
    """The number of points, the length of a chunk and the number of chunks."""
    count = max(len(leaf) for leaf in jax.tree.leaves(points))
    chunks = max(-(-count // chunk_length(width)), 1)
    length = -(-count // chunks)
    length += -length % ALIGNMENT if chunks > 1 and length > 16 * ALIGNMENT else 0
    return count, length, max(-(-count // max(length, 1)), 1)


def _window(points: T, start: jax.Array, length: int) -> T:
    cut = lambda leaf: leaf if len(leaf) == 1 else lax.dynamic_slice_in_dim(leaf, start, length)
    return jax.tree.map(cut, points)
