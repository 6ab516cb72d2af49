"""Axis-aligned boxes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnn.core.checks import finite_array, is_traced, require_resolved, to_device
from jaxnn.domains.domain import Domain
from jaxnn.domains.quadrature import Quadrature, composite_gauss, gauss_size, tensor_product


class Box(Domain):
    """The points with lower <= x <= upper. A number stands for the same bound on every axis.

    >>> Box([0, 0], [2, 1]).dimension, Box(-1, 1).dimension
    (2, 1)
    """

    lower: Float[Array, " d"]
    upper: Float[Array, " d"]

    def __init__(self, lower: Any, upper: Any) -> None:
        lower, upper = finite_array("lower", lower), finite_array("upper", upper)
        shapes = {bound.shape for bound in (lower, upper) if bound.ndim} or {(1,)}
        shape = shapes.pop()
        if shapes or len(shape) != 1 or shape == (0,):
            raise ValueError(
                "lower and upper must be numbers or have one shape (d,) with d >= 1, "
                f"got {lower.shape} and {upper.shape}"
            )
        lower, upper = lower + np.zeros(shape), upper + np.zeros(shape)
        if not is_traced(lower, upper):
            if (upper <= lower).any():
                axis = int(np.argmax(upper <= lower))
                raise ValueError(
                    f"the box is {'empty' if upper[axis] == lower[axis] else 'inverted'} on axis "
                    f"{axis}: lower is {lower[axis]} and upper is {upper[axis]}; "
                    "every lower bound must be below its upper bound"
                )
            require_resolved("the box", (lower + upper) / 2, upper - lower)
        self.lower, self.upper = to_device(lower), to_device(upper)

    @property
    def dimension(self) -> int:
        return self.lower.shape[-1]

    @property
    def faces(self) -> tuple[str, ...]:
        """The names of the faces: x0_lower, x0_upper, x1_lower and so on."""
        sides = ("lower", "upper")
        return tuple(f"x{axis}_{side}" for axis in range(self.dimension) for side in sides)

    @property
    def log_volume(self) -> Array:
        return jnp.sum(jnp.log(self.upper - self.lower))

    @property
    def volume(self) -> Array:
        return jnp.prod(self.upper - self.lower)

    def coordinates(self) -> tuple[Array, Array]:
        half = (self.upper - self.lower) / 2
        return self.lower + half, half * self.dimension**0.5

    def from_cube(self, cube: Array) -> Array:
        return self.lower[None, :] + cube * (self.upper - self.lower)[None, :]

    def gauss(self, cells: int = 1, order: int = 4) -> Quadrature:
        rule = composite_gauss(*gauss_size(cells, order, self.dimension))
        return Quadrature(*_product_rule(self, rule))


@jax.jit
def _product_rule(box: Box, rule: tuple[Array, Array]) -> tuple[Array, Array]:
    points, weights = tensor_product([rule] * box.dimension, jnp)
    return box.from_cube(points), box.volume * weights
