"""The norms in which a function is approximated."""

import itertools
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnn.core.checks import float_dtype, require_instance, to_device, whole_number
from jaxnn.core.functions import HostFunction, on_point_sets, on_points
from jaxnn.core.memory import require_memory
from jaxnn.dictionaries.terms import Derivative, Term
from jaxnn.domains.domain import Domain

# With `thinned`, how many derivatives of one order are taken at each point.
DERIVATIVES_PER_POINT = 2


class NormRule(NamedTuple):
    """Points and weights for a norm.

    `thinned` takes each multi-index on its own run of points, which suits Sobol points and keeps
    the cost from growing with the number of multi-indices.
    """

    points: Float[Array, "N d"]
    weights: Any
    thinned: bool

    @classmethod
    def sobol(cls, domain: Domain, count: int, key: PRNGKeyArray) -> "NormRule":
        """The mean over scrambled Sobol points."""
        return cls(
            domain.sobol_points(count, key=key), np.full(count, 1 / count, float_dtype()), True
        )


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

    def terms(self, f: Any, *rules: NormRule) -> tuple[list[tuple[Term, ...]], tuple[int, ...]]:
        """For each rule a term for each order of derivative of `f`, and the shape of its value."""
        if self.m and isinstance(f, HostFunction):
            raise TypeError(
                f"Sobolev({self.m}) needs derivatives, and a HostFunction has none: "
                "use the default L2 norm, or write f with jax.numpy"
            )
        for points, _, thinned in rules:
            count, dimension = points.shape
            rows = self.rows(count, dimension, thinned)
            require_memory(f"Sobolev({self.m}) on {count} points", rows * (self.m + 1) * dimension)
        values = on_point_sets(f, [rule.points for rule in rules])
        shape = values[0].shape[1:]
        if len(shape) > 1 or 0 in shape:
            raise ValueError(f"f must return a number or shape (c,), got {shape}")

        def on_rule(rule: NormRule, values: Array) -> tuple[Term, ...]:
            derivatives = (_derivative_term(f, m + 1, *rule) for m in range(self.m))
            return Term(rule.points, rule.weights, values.reshape(len(values), -1)), *derivatives

        return list(map(on_rule, rules, values)), shape


def as_norm(norm: Any) -> Sobolev:
    """`norm` checked; None is L2."""
    if norm is None:
        return Sobolev(0)
    require_instance("norm", norm, Sobolev, "jaxnn.Sobolev(1)")
    return norm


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
