"""Minima and maxima as ReLU networks, and the hat function of a convex patch."""

from typing import Any

import numpy as np

from jaxnn.core.checks import finite_array, whole_number
from jaxnn.core.memory import require_memory
from jaxnn.domains.simplices import ROUNDING, barycentric_gradients, signed_volumes
from jaxnn.networks.activations import ReLU
from jaxnn.networks.deep import DeepNetwork

# min(a, b) = (a + b - |a - b|) / 2 and a = relu(a) - relu(-a), as weights in and weights out.
PAIR = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]]), np.array([[0.5, -0.5, -0.5, -0.5]])
SINGLE = np.array([[1], [-1]]), np.array([[1, -1]])
HEXAGON = ((1, 0), (1, 1), (0, 1), (-1, 0), (-1, -1), (0, -1))


def min_network(inputs: int) -> DeepNetwork:
    """The minimum of that many inputs, with ceil(log2 inputs) hidden layers.

    >>> min_network(3).sizes, float(min_network(3)([2.0, -1.0, 5.0]))
    ((3, 6, 4, 1), -1.0)
    """
    return _without_biases(_minimum_weights([whole_number("inputs", inputs)]))


def max_network(inputs: int) -> DeepNetwork:
    """The maximum of that many inputs, as -min(-x)."""
    weights = _minimum_weights([whole_number("inputs", inputs)])
    weights[0] = -weights[0]
    weights[-1] = -weights[-1]
    return _without_biases(weights)


def hexagon_network(ring: Any = HEXAGON, center: Any = (0, 0)) -> DeepNetwork:
    """The hat that is 1 at `center` and 0 on and beyond the convex polygon `ring`.

    It is relu(min g_i) over the affine pieces g_i; six of them take hidden layers of 12, 8, 4
    and 1 neurons. That formula is wrong for other polygons, which are refused.
    """
    ring, center = finite_array("ring", ring), finite_array("center", center)
    if ring.ndim != 2 or ring.shape[1] != 2 or len(ring) < 3 or center.shape != (2,):
        raise ValueError(
            f"ring must have shape (p, 2) with p >= 3, and center (2,), got {ring.shape} and "
            f"{center.shape}"
        )
    rounding = 8 * ROUNDING * np.abs(ring).max()
    ring = ring - center
    corners = np.stack([np.zeros_like(ring), ring, np.roll(ring, -1, axis=0)], axis=1)
    turns = np.sign(signed_volumes(corners))
    if abs(turns.sum()) != len(ring):
        raise ValueError("ring must list its vertices in order round center, which lies inside it")
    slopes = barycentric_gradients(corners)[:, 0]
    if (1 + ring @ slopes.T < -rounding * np.abs(slopes).sum(axis=1)).any():
        raise ValueError(
            "the ring is not convex, so relu(min g_i) is not its hat function: "
            "jaxnn.mesh_to_network is exact for any patch"
        )
    first, *others = _minimum_weights([(len(ring) + 1) // 2, len(ring) // 2])
    weights = [first @ slopes, *others, np.ones((1, 1))]
    biases = [first.sum(axis=1), *(np.zeros(len(weight)) for weight in weights[1:])]
    return DeepNetwork(weights, biases, ReLU(), center)


def _minimum_weights(groups: list[int]) -> list[np.ndarray]:
    """The weights of a tree of minima that pairs inputs within each group, and then the groups."""
    from scipy.linalg import block_diag  # Slow to import.

    require_memory(f"the minimum of {sum(groups)} inputs", 16 * sum(groups) ** 2)
    weights = [np.eye(sum(groups))]
    while sum(groups) > 1:
        groups = groups if max(groups) > 1 else [len(groups)]
        gadgets = [g for size in groups for g in [PAIR] * (size // 2) + [SINGLE] * (size % 2)]
        inward, outward = (block_diag(*side) for side in zip(*gadgets, strict=True))
        weights[-1:] = [inward @ weights[-1], outward]
        groups = [(size + 1) // 2 for size in groups]
    return weights


def _without_biases(weights: list[np.ndarray]) -> DeepNetwork:
    return DeepNetwork(weights, [np.zeros(len(weight)) for weight in weights], ReLU())
