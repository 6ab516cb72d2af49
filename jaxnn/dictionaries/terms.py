"""Terms: a rule, a linear differential operator, and values. Problems and residuals are sums of
them."""

import dataclasses
import functools
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnn.core.linear_algebra import project


class Derivative(eqx.Module):
    """The operator u -> sum over s of coefficients[s] D^m u[directions[s, 0], ..., [s, m - 1]].

    The first axis of each array runs over the points of a rule, or has length one where the
    value is the same everywhere. A Laplacian has d summands, each with one axis taken twice; a
    normal derivative has one, whose direction varies with the point.
    """

    directions: Float[Array, "points summands m d"]
    coefficients: Float[Array, "points summands"]

    @property
    def order(self) -> int:
        """The order m."""
        return self.directions.shape[2]

    def symbol(self, weights: Float[Array, "n d"]) -> Float[Array, "points n"]:
        """The factor that the operator puts on sigma^(m) of the ridges with these weights."""
        points, summands, order, dimension = self.directions.shape
        slopes = project(self.directions.reshape(-1, dimension), weights)
        slopes = slopes.reshape(points, summands, order, len(weights))
        products = self.coefficients[:, :, None] * jnp.ones((1, 1, len(weights)), weights.dtype)
        for factor in range(order):
            products = products * slopes[:, :, factor]
        return products[:, 0] if summands == 1 else products.sum(axis=1)

    def apply(self, function: Callable[[Array], Array], points: Float[Array, "N d"]) -> Array:
        """The operator on a function from (N, d) points to (N, n) values, by forward mode."""

        def summand(directions: Array, coefficients: Array) -> Array:
            derivative = function
            for factor in range(self.order):
                tangent = jnp.broadcast_to(directions[:, factor], points.shape)
                derivative = functools.partial(_along, derivative, tangent)
            return coefficients[:, None] * derivative(points)

        return jax.vmap(summand, in_axes=1)(self.directions, self.coefficients).sum(axis=0)


def _along(function: Callable[[Array], Array], tangent: Array, points: Array) -> Array:
    return jax.jvp(function, (points,), (tangent,))[1]


class Term(eqx.Module):
    """Values that an operator's result is compared with, or paired with, on a rule.

    `operator` is a sum of `Derivative`s; None is the identity.
    """

    points: Float[Array, "N d"]
    weights: Float[Array, " N"]
    values: Float[Array, "N c"]
    operator: tuple[Derivative, ...] | None = None

    @property
    def order(self) -> int:
        """The highest derivative that the operator takes."""
        return max(part.order for part in self.operator) if self.operator else 0

    def apply(self, function: Callable[[Array], Array]) -> Float[Array, "N n"]:
        """The operator on a function from (N, d) points to (N, n) values."""
        if self.operator is None:
            return function(self.points)
        return functools.reduce(jnp.add, (p.apply(function, self.points) for p in self.operator))

    def with_weights(self, weights: Float[Array, " N"]) -> "Term":
        """The same term with other weights."""
        return dataclasses.replace(self, weights=weights)

    def with_values(self, values: Float[Array, "N c"]) -> "Term":
        """The same term with other values."""
        return dataclasses.replace(self, values=values)

    def in_coordinates(self, center: Float[Array, " d"], scale: Float[Array, " d"]) -> "Term":
        """The same term for functions of z = (x - center) / scale."""
        operator = self.operator and tuple(
            Derivative(part.directions / scale[None, None, None, :], part.coefficients)
            for part in self.operator
        )
        points = (self.points - center[None, :]) / scale[None, :]
        return Term(points, self.weights, self.values, operator)


Residual = tuple[Term, ...]
"""The functional h -> sum over terms and points of weight * value * (operator h)(point)."""
