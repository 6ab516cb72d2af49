"""Quadrature rules: points with weights."""

import functools
from typing import Any

import equinox as eqx
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float

from jaxnn.core.checks import checked_array, to_device, whole_number
from jaxnn.core.devices import mesh_holding
from jaxnn.core.memory import require_memory


class Quadrature(eqx.Module):
    """The rule that estimates an integral as the sum of weights[i] f(points[i]).

    `points` has shape (N, d), or (N,) in one dimension, and `weights` has shape (N,).
    """

    points: Float[Array, "N d"]
    weights: Float[Array, " N"]
    devices: Mesh | None = eqx.field(static=True)

    def __init__(self, points: Any, weights: Any) -> None:
        self.devices = mesh_holding(points)
        points, weights = checked_array("points", points), checked_array("weights", weights)
        if points.ndim == 1:
            points = points[:, None]
        if points.ndim != 2 or points.size == 0:
            raise ValueError(f"points must have shape (N, d) with N >= 1, got {points.shape}")
        if weights.shape not in ((len(points),), (len(points), 1)):
            raise ValueError(
                f"weights must have shape ({len(points)},) to match the points, got {weights.shape}"
            )
        self.points, self.weights = to_device(points), to_device(weights.reshape(-1))

    @property
    def dimension(self) -> int:
        """The dimension of the points."""
        return self.points.shape[-1]


def gauss_size(cells: Any, order: Any, dimension: int) -> tuple[int, int]:
    """`cells` and `order` checked, for a tensor rule that must fit in memory."""
    cells, order = whole_number("cells", cells), whole_number("order", order)
    require_memory(
        f"a tensor Gauss rule of {cells * order}^{dimension} points (a Sobol rule has no such "
        "growth)",
        3 * (dimension + 1) * (cells * order) ** dimension,
    )
    return cells, order


def composite_gauss(cells: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, 1], with `order` Gauss points in each of `cells` equal cells."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    nodes = (np.arange(cells)[:, None] + (nodes + 1) / 2) / cells
    return nodes.ravel(), np.tile(weights / (2 * cells), cells)


def tensor_product(rules: list[tuple[Any, Any]], xp: Any = np) -> tuple[Any, Any]:
    """The product of one-dimensional (nodes, weights) rules: points (N, d) and weights (N,)."""
    weights = functools.reduce(xp.outer, (weights for _, weights in rules), xp.ones(1)).ravel()
    grids = xp.meshgrid(*(nodes for nodes, _ in rules), indexing="ij")
    return xp.asarray(grids).reshape(len(rules), len(weights)).T, weights
