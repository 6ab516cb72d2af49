"""The norms in which a function is approximated."""

import itertools
import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnn.core.checks import require_instance, to_device, whole_number
from jaxnn.core.functions import HostFunction, on_points
from jaxnn.core.memory import require_memory
from jaxnn.dictionaries.terms import Derivative, Term

# With `thinned`, how many derivatives of one order are taken at each point.
DERIVATIVES_PER_POINT = 2


class Sobolev(eqx.Module):
    """The H^m norm: the root of the sum of |D^a u|^2 over multi-indices |a| <= m. H^0 is L2."""

    m: int = eqx.field(static=True)

    def __init__(self, m: int = 1) -> None:
        self.m = whole_number("the order m of Sobolev", m, minimum=0)

    def rows(self, points: int, dimension: int, thinned: bool) -> int:
        """How many equations `terms` makes from that many points."""
        return sum(
            points * _copies(order, points, dimension, thinned) for order in range(self.m + 1)
        )

    def terms(
        self, f: Any, points: Float[Array, "N d"], weights: Float[Array, " N"], thinned: bool
    ) -> tuple[tuple[Term, ...], tuple[int, ...]]:
        """One term for each order of derivative of `f`, and the shape of its value.

        `thinned` takes each multi-index on its own run of points, which suits Sobol points and
        keeps the cost from growing with the number of multi-indices.
        """
        if self.m and isinstance(f, HostFunction):
            raise TypeError(
                f"Sobolev({self.m}) needs derivatives, and a HostFunction has none: "
                "use the default L2 norm, or write f with jax.numpy"
            )
        count, dimension = points.shape
        rows = self.rows(count, dimension, thinned)
        require_memory(f"Sobolev({self.m}) on {count} points", rows * (self.m + 1) * dimension)
        values = on_points(f, points)
        if values.ndim > 2 or values.size == 0:
            raise ValueError(f"f must return a number or shape (c,), got {values.shape[1:]}")
        terms = [Term(points, weights, _as_columns(values))]
        terms += [_derivative_term(f, m + 1, points, weights, thinned) for m in range(self.m)]
        return tuple(terms), values.shape[1:]


def as_norm(norm: Any) -> Sobolev:
    """`norm` checked; None is L2."""
    if norm is None:
        return Sobolev(0)
    require_instance("norm", norm, Sobolev, "jaxnn.Sobolev(1)")
    return norm


def _as_columns(values: Any) -> Array:
    return values.reshape(len(values), -1)


def _copies(order: int, points: int, dimension: int, thinned: bool) -> int:
    indices = math.comb(dimension + order - 1, order)
    if not thinned:
        return indices
    return min(indices, max(DERIVATIVES_PER_POINT, -(-16 * indices // points)))


def _derivative_term(f: Any, order: int, points: Array, weights: Array, thinned: bool) -> Term:
    count, dimension = points.shape
    indices = np.array(list(itertools.combinations_with_replacement(range(dimension), order)))
    copies = _copies(order, count, dimension, thinned)
    rows = np.arange(copies * count)
    owner = rows * len(indices) // len(rows)
    directions = to_device(np.eye(dimension)[indices[owner]])
    points, weights = points[rows % count], weights[rows % count] * (len(indices) / copies)

    def derivative(point: Array, directions: Array) -> Array:
        at_point = lambda rows: jnp.ravel(jnp.asarray(f(rows[0]), rows.dtype))[None]
        ones = jnp.ones((1, 1), point.dtype)
        return Derivative(directions[None, None], ones).apply(at_point, point[None])[0]

    values = on_points(derivative, points, directions, name=f"a derivative of order {order} of f")
    return Term(points, weights, values, (Derivative(directions[:, None], to_device([[1]])),))
