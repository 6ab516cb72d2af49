"""The correlation of a residual with ReLU^k ridges at all offsets of a direction at once.

Along t = w.z the correlation with (t - b)_+^k is a piecewise polynomial in b. Binning the moments
of the residual and taking suffix sums gives it exactly at every bin edge, for O(points) work.
An accelerator sums each offset directly, since its threads would queue for the bins and add to
them in no fixed order.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.backend import on_cpu
from jaxnn.core.linear_algebra import padded_to, project
from jaxnn.core.sums import across_devices, largest_across_devices, sum_over_rules
from jaxnn.dictionaries.terms import Residual, Term
from jaxnn.networks.activations import ReLU

# Each order of derivative in a term, with its factor at each direction (or at all) and point.
Loads = list[tuple[int, Array]]


def sweep(
    k: int, directions: Float[Array, "D d"], residual: Residual, bins: int, key: PRNGKeyArray
) -> tuple[Float[Array, "D bins"], Float[Array, "D bins"]]:
    """Kink positions b along each direction, and the correlation with (w.z - b)_+^k at each.

    The positions are shifted at random, and each direction sees a random mix of the outputs.
    """
    outputs, dtype = residual[0].values.shape[1], directions.dtype
    uniform = jax.random.uniform(key, (len(directions), outputs + 1), dtype)
    shift, mix = uniform[:, :1], jnp.sign(uniform[:, 1:] - 0.5)

    # Bins are even in t / (|t| + core): finest where most points are, whatever the outliers.
    reach, core = _spread(directions, residual)
    half_range = reach / (reach + core)
    step = 2 * half_range / (bins - 1)
    start = -half_range - shift * step
    edges = start + step * jnp.arange(bins, dtype=dtype)[None, :]
    kinks = core * edges / jnp.maximum(1 - jnp.abs(edges), 1e-3)

    def loads(chunk: Term) -> Loads:
        values = chunk.weights[:, None] * chunk.values
        load = values.T if outputs == 1 else project(mix, values)
        parts = chunk.operator or ()
        return [(p.order, load * p.symbol(directions).T) for p in parts] or [(0, load)]

    def total(summand: Callable[[Array, Loads], Array], scratch: int) -> Array:
        on_chunk = lambda chunk: summand(project(directions, chunk.points), loads(chunk))
        return sum_over_rules(on_chunk, residual, scratch * len(directions))

    def binned(t: Array, loads: Loads) -> Array:
        index = jnp.clip(((t / (jnp.abs(t) + core) - start) / step).astype(jnp.int32), 0, bins - 1)
        return _moments(k, t, index, loads, bins)

    if not on_cpu():
        # The summands are mostly never stored, but must fit where XLA does store them.
        return kinks, total(functools.partial(_summed_directly, k, kinks), max(bins // 4, 1))
    above = lax.cumsum(total(binned, 1), axis=2, reverse=True)
    return kinks, sum(
        (above[:, power] * (-kinks) ** power for power in range(k + 1)), start=0 * kinks
    )


def _moments(k: int, t: Array, index: Array, loads: Loads, bins: int) -> Array:
    """Bin by bin, the coefficients of (-b)^0..(-b)^k in the sum of load * D^order (t - b)^k."""
    powers = range(k - min(order for order, _ in loads) + 1)

    def along(direction: Array) -> Array:
        row = lambda array: array[direction if len(array) > 1 else 0]

        def coefficient(power: int) -> Any:
            return sum(
                math.perm(k, m) * math.comb(k - m, power) * row(load) * row(t) ** (k - m - power)
                for m, load in loads
                if m + power <= k
            )

        moments = _bin_sums([coefficient(power) for power in powers], row(index), bins)
        return padded_to(moments, k + 1)

    return lax.map(along, jnp.arange(len(t)))  # One direction at a time keeps its bins in cache.


def _bin_sums(rows: list[Array], index: Array, bins: int) -> Array:
    """Each row summed bin by bin. Two go as one complex row, which takes no longer than one."""

    def summed(row: Array) -> Array:
        empty = jnp.zeros(bins, row.dtype)
        return empty.at[index].add(row, mode="promise_in_bounds", wrap_negative_indices=False)

    pairs = [summed(lax.complex(*pair)) for pair in zip(rows[::2], rows[1::2], strict=False)]
    sums = [part for pair in pairs for part in (pair.real, pair.imag)]
    return jnp.stack(sums + [summed(row) for row in rows[len(sums) :]])


def _summed_directly(k: int, kinks: Array, t: Array, loads: Loads) -> Array:
    orders, factors = zip(*loads, strict=True)
    t, factors = lax.optimization_barrier((t, factors))

    def summands(kinks: Array) -> Array:
        gaps = t[:, :, None] - kinks[:, None, :]
        part = lambda order, factor: factor[:, :, None] * ReLU(k).derivative(gaps, order)
        return functools.reduce(jnp.add, map(part, orders, factors))

    # As one joint sum the halves read each point once. XLA spends minutes tuning a plain sum.
    halves = [summands(half) for half in jnp.split(kinks, math.gcd(kinks.shape[1], 2), axis=1)]
    add = functools.partial(jax.tree.map, jnp.add)
    zeros = [jnp.zeros((), t.dtype)] * len(halves)
    return jnp.concatenate(lax.reduce(halves, zeros, add, (1,)), axis=1)


def _spread(directions: Array, residual: Residual) -> tuple[Array, Array]:
    """A bound on |w.z| for each direction, and three times a typical value."""
    corner = functools.reduce(jnp.maximum, (jnp.abs(term.points).max(axis=0) for term in residual))
    reach = jnp.minimum(jnp.abs(directions) @ largest_across_devices(corner), 1)
    points, weights = residual[0].points, residual[0].weights
    total, mass = across_devices((jnp.sum(weights[:, None] * jnp.abs(points)), weights.sum()))
    typical = total / (mass * points.shape[1])
    return jnp.maximum(reach, 1e-6)[:, None], 3 * typical + 1e-6


def peaks(
    correlations: Float[Array, "D bins"], each: int, count: int, power: Any
) -> tuple[Array, Array]:
    """Direction and bin of the `count` largest local maxima, at most `each` to a direction.

    Heights are divided by the peak's width to the `power`. The correlation vanishes at chosen
    atoms, so a narrow peak marks an atom with a small part outside the span, and a large gain.
    """
    size = jnp.abs(correlations)
    beside = jnp.pad(size, ((0, 0), (1, 1)))
    is_peak = (size >= beside[:, :-2]) & (size > beside[:, 2:])
    signed = jnp.pad(correlations, ((0, 0), (1, 1)), mode="reflect")
    bend = jnp.abs(signed[:, :-2] + signed[:, 2:] - 2 * correlations)
    sharpness = jnp.minimum(bend / (size + 1e-30), 1).astype(jnp.float32)
    size = (size / jnp.maximum(size.max(), jnp.finfo(size.dtype).tiny)).astype(jnp.float32)
    size *= sharpness ** np.float32(power / 2)
    # Once the peaks run out, an irregular pattern spreads the remaining picks over the offsets.
    filler = -(jnp.arange(size.size, dtype=jnp.float32).reshape(size.shape) * 0.618034 % 1)
    heights, bins = lax.top_k(jnp.where(is_peak, size, filler), each)
    best = lax.top_k(heights.ravel(), count)[1]
    return best // each, bins.ravel()[best]
