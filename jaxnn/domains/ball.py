"""Euclidean balls."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Array, Float

from jaxnn.core.checks import finite_array, positive_number, require_resolved, to_device
from jaxnn.core.compilation import separately
from jaxnn.core.linear_algebra import unit_rows
from jaxnn.domains.domain import Domain
from jaxnn.domains.quadrature import Quadrature, composite_gauss, gauss_size, tensor_product


class Ball(Domain):
    """The points within `radius` of `center`, whose length sets the dimension."""

    center: Float[Array, " d"]
    radius: Float[Array, ""]

    def __init__(self, center: Any, radius: Any = 1.0) -> None:
        center, radius = finite_array("center", center), positive_number("radius", radius)
        if center.ndim > 1 or center.size == 0:
            raise ValueError(f"center must have shape (d,) with d >= 1, got {center.shape}")
        center = center.reshape(-1)
        require_resolved("the ball", center, 2 * radius)
        self.center, self.radius = to_device(center), to_device(radius)

    @property
    def dimension(self) -> int:
        return self.center.shape[-1]

    @property
    def faces(self) -> tuple[str, ...]:
        """The name of the boundary."""
        return ("sphere",)

    @property
    def cube_dimension(self) -> int:
        return self.dimension + (self.dimension > 3)

    @property
    def log_volume(self) -> Array:
        d = self.dimension
        return d * jnp.log(self.radius) + (d / 2 * math.log(math.pi) - math.lgamma(d / 2 + 1))

    def coordinates(self) -> tuple[Array, Array]:
        return self.center, jnp.full_like(self.center, self.radius)

    def from_cube(self, cube: Array) -> Array:
        if self.dimension == 1:
            return self._placed(2 * cube - 1)
        radii = cube[:, :1] ** (1 / self.dimension)
        return self._placed(radii * sphere_from_cube(cube[:, 1:], self.dimension))

    def gauss(self, cells: int = 1, order: int = 4) -> Quadrature:
        """A product rule in polar coordinates: composite Gauss along the radius."""
        d = self.dimension
        cells, order = gauss_size(cells, order, d)
        radii, radial_weights = composite_gauss(cells, order + (d > 1) * (d // 2))
        if d == 1:
            points, weights = 2 * radii[:, None] - 1, radial_weights
        else:
            directions, sphere_weights = sphere_rule(d, cells * order)
            points = (radii[:, None, None] * directions).reshape(-1, d)
            weights = np.outer(d * radii ** (d - 1) * radial_weights, sphere_weights).ravel()
        return Quadrature(self._placed(to_device(points)), self.volume * to_device(weights))

    def _placed(self, unit_points: Array) -> Array:
        return self.center[None, :] + self.radius * unit_points


def sphere_from_cube(cube: Float[Array, "N m"], dimension: int) -> Float[Array, "N dimension"]:
    """Uniform unit vectors from uniform numbers: d - 1 of them for d = 2 and 3, else d."""
    if dimension not in (2, 3):
        return unit_rows(separately(lambda: ndtri(cube.ravel())).reshape(cube.shape))
    angle = 2 * jnp.pi * cube[:, :1]
    circle = jnp.concatenate([jnp.cos(angle), jnp.sin(angle)], axis=1)
    if dimension == 2:
        return circle
    height = 2 * cube[:, 1:2] - 1
    return jnp.concatenate([jnp.sqrt(1 - height**2) * circle, height], axis=1)


def sphere_rule(dimension: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors and weights that average polynomials of degree 2 order - 1 exactly."""
    from scipy.special import roots_gegenbauer  # Slow to import.

    azimuths = np.pi * (np.arange(2 * order) + 0.5) / order
    heights = [roots_gegenbauer(order, level / 2) for level in range(1, dimension - 1)]
    nodes, weights = tensor_product([(azimuths, np.ones_like(azimuths)), *heights])
    points = np.stack([np.cos(nodes[:, 0]), np.sin(nodes[:, 0])], axis=1)
    for height in nodes.T[1:, :, None]:
        points = np.hstack([np.sqrt(1 - height**2) * points, height])
    return points, weights / weights.sum()
