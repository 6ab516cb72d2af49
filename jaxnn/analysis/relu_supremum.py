"""A true upper bound on |sum of g_j (w.z_j + b)_+^k| over all unit w and a range of b.

The sum is computed exactly at the nodes of a grid of directions and offsets. Inside a cell it
differs from a mean of its corner values by Jensen's gap, which is bounded point by point.
"""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxnn.core.checks import epsilon

# By dimension: cells along an edge of the cube that carries the directions, and offsets.
COARSEST_GRID = {1: (1, 2**14), 2: (64, 512), 3: (12, 64)}
MOST_REFINEMENT = {1: 256, 2: 32, 3: 8}
# By dimension: the grid is refined until its margin is below this share.
MARGIN = {1: 0.002, 2: 0.006, 3: 0.02}


def relu_supremum(
    k: int, offsets: tuple[float, float], z: np.ndarray, g: np.ndarray, shift: float = 0.0
) -> float:
    """The bound for d <= 3, with `shift` taken off the sum before its size is."""
    dimension = z.shape[1]
    if k == 0 and dimension == 1:
        return max(_steps_on_a_line(offsets, sign * z[:, 0], g, shift) for sign in (1, -1))
    refinement = 1
    while True:
        cells, bins = (refinement * count for count in COARSEST_GRID[dimension])
        sampled, bound = _on_grid(k, offsets, z, g, shift, cells, bins)
        excess = (bound - sampled) / (MARGIN[dimension] * sampled or 1)
        if excess <= 1 or refinement == MOST_REFINEMENT[dimension]:
            return bound
        # The margin shrinks like this power of the spacing.
        wanted = 2 ** math.ceil(math.log2(excess) / (k + 1 if k <= 2 else 2))
        refinement = min(refinement * wanted, MOST_REFINEMENT[dimension])


def _steps_on_a_line(
    offsets: tuple[float, float], t: np.ndarray, g: np.ndarray, shift: float
) -> float:
    order = np.argsort(-t)
    fewest, most = ((t + offset > 0).sum() for offset in offsets)
    return float(np.abs(np.cumsum([0, *g[order]])[fewest : most + 1] - shift).max())


def _on_grid(
    k: int,
    offsets: tuple[float, float],
    z: np.ndarray,
    g: np.ndarray,
    shift: float,
    cells: int,
    bins: int,
) -> tuple[float, float]:
    """The largest value at a node, and the bound."""
    dimension, radius = z.shape[1], np.linalg.norm(z, axis=1).max()
    # A cell lies within this angle of its middle, so a mean of its corners is at least `short`.
    angle = (dimension - 1) ** 0.5 / cells
    short = math.cos(angle)
    lowest = max(min(offsets[0], short * offsets[0]), -radius)
    length = max(max(offsets[1], short * offsets[1]) - lowest, epsilon())
    # Offsets much closer together than the directions would gain nothing.
    bins = min(bins, math.ceil(4 * length / (angle * radius or epsilon())))
    step = length / bins
    diameter, spread = 2 * angle * radius + step, math.hypot(angle * radius, step / 2)
    band = math.ceil(diameter / step) + 1
    directions = _cube_directions(dimension, cells)
    sampled, bound = _maxima(k, bins, band, directions, z, g, shift, lowest, step, spread, radius)
    rounding = len(g) * epsilon() * np.abs(g).sum() * (radius + abs(lowest) + bins * step) ** k
    return float(sampled), float(bound) / short**k + rounding


def _cube_directions(dimension: int, cells: int) -> np.ndarray:
    """The nodes of a grid on each face of the cube, scaled to length one."""
    face = np.array(list(itertools.product(np.linspace(-1, 1, cells + 1), repeat=dimension - 1)))
    sides = itertools.product(range(dimension), (1, -1))
    nodes = np.concatenate([np.insert(face, axis, sign, axis=1) for axis, sign in sides])
    return nodes / np.linalg.norm(nodes, axis=1, keepdims=True)


@functools.partial(jax.jit, static_argnames=("k", "bins", "band"))
def _maxima(
    k: int,
    bins: int,
    band: int,
    directions: Array,
    z: Array,
    g: Array,
    shift: Array,
    lowest: Array,
    step: Array,
    spread: Array,
    radius: Array,
) -> tuple[Array, Array]:
    offsets = lowest + step * jnp.arange(bins + 1)
    signed = [jnp.maximum(g, 0), jnp.maximum(-g, 0)]
    pairs = list(itertools.combinations_with_replacement(range(z.shape[1]), 2)) if k == 2 else []
    # Scaled so that their length is the Frobenius norm of the sum of g z z' / radius^2.
    squares = [g * z[:, i] * z[:, j] * (1 if i == j else 2**0.5) / radius**2 for i, j in pairs]

    def along(direction: Array) -> tuple[Array, Array]:
        t = z @ direction
        # A point counts from the first offset that makes t + b positive; `band` more at each end.
        first = jnp.floor((-t - lowest) / step).clip(-band, bins + band + 1).astype(int) + 1 + band
        loads = jnp.stack(signed + [g * t**power for power in range(1, k + 1)] + squares, axis=1)
        binned = jnp.zeros((bins + 2 * band + 1, loads.shape[1])).at[first].add(loads, mode="drop")
        sums = lax.scan(lambda total, row: (total + row,) * 2, binned[0] * 0, binned)[1]
        here, entering = sums[band:-band], sums[2 * band :, :2]
        moments = [here[:, 0] - here[:, 1], *here[:, 2 : k + 2].T]
        value = sum(math.comb(k, p) * m * offsets ** (k - p) for p, m in enumerate(moments))
        value = jnp.abs(value - shift)
        past_kink = sums[: -2 * band]
        near_kink = entering - past_kink[:, :2]
        if k == 0:
            margin = near_kink.sum(axis=1)
        elif k == 1:
            margin = near_kink.max(axis=1) * spread / 2
        elif k == 2:
            # Past the kink the gap is a quadratic form in z, so the signs of g cancel in it.
            bend = jnp.linalg.norm(past_kink[:, k + 2 :], axis=1)
            bend = jnp.maximum(bend, jnp.abs(past_kink[:, 0] - past_kink[:, 1]))
            margin = (near_kink.max(axis=1) + bend) * spread**2
        else:
            height = jnp.maximum(radius + offsets + step, 0)
            margin = entering.max(axis=1) * math.comb(k, 2) * height ** (k - 2) * spread**2
        return value.max(), (value + margin).max()

    values, bounds = lax.map(along, directions)
    return values.max(), bounds.max()
